- insert:
    - id: stow-package
      name: dsh-stow
      # Where `dsh-stow install` has been run too, its row and its settings are the ones that count.
      disabled: !!js "process.getBuiltinModule('node:fs').existsSync(dshHomePath('plugins', 'stow', 'index.mjs'))"
