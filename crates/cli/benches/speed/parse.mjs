// The baseline: decompresses each log in a folder and parses each line, and does nothing else.
import { createReadStream, readdirSync } from 'node:fs'
import { join } from 'node:path'
import { createZstdDecompress } from 'node:zlib'

const CHUNK_BYTES = 1 << 18

let count = 0
for (const name of readdirSync(process.argv[2])) {
  const file = createReadStream(join(process.argv[2], name), { highWaterMark: CHUNK_BYTES })
  const stream = name.endsWith('.zstd') ? file.pipe(createZstdDecompress({ chunkSize: CHUNK_BYTES })) : file
  let rest = ''
  for await (const text of stream.setEncoding('utf8')) {
    const lines = (rest + text).split('\n')
    rest = lines.pop()
    for (const line of lines) if (JSON.parse(line).type) count++
  }
}
console.log(count)
