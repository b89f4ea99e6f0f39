// The baseline: decompresses each log in a folder and parses each line, and does nothing else.
import { createReadStream, readFileSync, readdirSync } from 'node:fs'
import { join } from 'node:path'
import { StringDecoder } from 'node:string_decoder'
import { zstdDecompressSync } from 'node:zlib'

/** Node stops at the end of a frame, and a log has many. @param {string} path */
function* frames(path) {
  for (let rest = readFileSync(path); rest.length;) {
    const { buffer, engine } = zstdDecompressSync(rest, { info: true })
    rest = rest.subarray(engine.bytesWritten)
    yield buffer
  }
}

let count = 0
for (const name of readdirSync(process.argv[2])) {
  const path = join(process.argv[2], name)
  const decoder = new StringDecoder()
  let rest = ''
  for await (const bytes of name.endsWith('.zstd') ? frames(path) : createReadStream(path, { highWaterMark: 1 << 18 })) {
    const lines = (rest + decoder.write(bytes)).split('\n')
    rest = lines.pop()
    for (const line of lines) if (JSON.parse(line).type) count++
  }
}
console.log(count)
