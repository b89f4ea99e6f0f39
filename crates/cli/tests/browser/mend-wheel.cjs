// The 0.2.1rc2 wheel's web page does not start, with or without plugins: one of the host's packages is out of reach of
// another that imports it. Preloaded into the host, this points the import at the wheel's own copy.
const { registerHooks } = require('node:module')

const MISSING = '@deepseek-ai/dsh-host-directory-picker'
const url = `file:///snapshot/node/node_modules/@deepseek-ai/dsh/node_modules/${MISSING}-browse/node_modules/${MISSING}/lib/index.js`

registerHooks({ resolve: (specifier, context, next) => specifier === MISSING ? { url, shortCircuit: true } : next(specifier, context) })
