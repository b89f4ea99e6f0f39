# 我的 rows
- id: tools
  config: &mode { mode: !!js "'ptc'" }
- insert:
    - id: other
      name: ./other.mjs # kept
      config: |
        text
    - id: stow
      name: ./plugins/stow/index.mjs
      config: {"tape":true}
- { id: stow, disabled: true }
