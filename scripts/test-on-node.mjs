// Runs the 0.2.1rc2 host's tests on the Node that runs this script, in place of the Node 24 inside the wheel.
// usage: node scripts/test-on-node.mjs [TEST_NAME...]
import { execFileSync, spawnSync } from 'node:child_process'
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'

const RELEASE = '0.2.1rc2'
const checkout = dirname(import.meta.dirname)
const cache = join(checkout, 'target', 'host-on-node')
const [venv, unpacked, record] = ['venv', 'unpacked', `host-${RELEASE}/executable`].map(name => join(cache, name))

/** @param {string} path @param {string | Buffer} content */
function put(path, content) {
  mkdirSync(dirname(path), { recursive: true })
  writeFileSync(path, content, { mode: 0o755 })
}

execFileSync('python3', ['-m', 'venv', venv])
const python = join(venv, 'bin', 'python')
execFileSync(python, ['-m', 'pip', 'install', '--disable-pip-version-check', `deepseek-harness-sdk==${RELEASE}`])
const ask = 'import deepseek_harness_runtime as r; print(r.bundled_runtime_path())'
const runtime = execFileSync(python, ['-c', ask], { encoding: 'utf8' }).trim()
const executable = readFileSync(runtime)

/** A Node single executable stores each asset as its name and then its bytes, both after their length. @param {string} name */
function asset(name) {
  const length = Buffer.alloc(8)
  length.writeUInt32LE(name.length)
  const start = executable.lastIndexOf(Buffer.concat([length, Buffer.from(name)])) + name.length + 16
  return executable.subarray(start, start + Number(executable.readBigUInt64LE(start - 8)))
}

const [archive, { entrypoint, offsets }] = [asset('__pkg_archive__'), JSON.parse(asset('__pkg_manifest__').toString())]
for (const [path, [start, length]] of Object.entries(offsets)) put(join(unpacked, path), archive.subarray(start, start + length))
put(join(unpacked, `node/node_modules/@vscode/ripgrep-${process.platform}-${process.arch}/bin/rg`), readFileSync(`${runtime}-rg`))

// The tests take a host that their cache already names.
const launcher = join(cache, 'dsh')
const quoted = [process.execPath, join(unpacked, entrypoint.replace('/snapshot', ''))].map(word => `'${word.replaceAll("'", "'\\''")}'`)
put(launcher, `#!/bin/sh\nexec ${quoted.join(' ')} "$@"\n`)
put(record, launcher)
const names = process.argv.length > 2 ? process.argv.slice(2) : ['::v4']
const env = { ...process.env, DSH_STOW_CACHE: cache }
process.exitCode = spawnSync(join(checkout, 'scripts', 'test'), ['--test', 'it', '--', ...names], { env, stdio: 'inherit' }).status ?? 1
