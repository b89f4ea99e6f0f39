// The 0.2.1rc2 wheel's web page does not start, with or without plugins: one of the host's packages is out of reach of
// another that imports it. Preloaded into the host, this points the import at the wheel's own copy.
const { registerHooks } = require('node:module')

const MISSING = '@deepseek-ai/dsh-host-directory-picker'
const COPY = `/dsh/node_modules/${MISSING}-browse/node_modules/${MISSING}/lib/index.js`

registerHooks({
  resolve: (specifier, context, next) => specifier === MISSING
    ? { url: context.parentURL.replace(/\/dsh\/node_modules\/.*/, COPY), shortCircuit: true }
    : next(specifier, context),
})
