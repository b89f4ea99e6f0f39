import js from '@eslint/js'
import globals from 'globals'

export default [
  { ignores: ['**/target/', 'dist/'] },
  js.configs.recommended,
  { files: ['**/*.{mjs,cjs}'], languageOptions: { globals: globals.node } },
  { files: ['crates/cli/src/inspect/page/*.js', 'crates/cli/tests/browser/*.mjs'], languageOptions: { globals: globals.browser } },
]
