[{"insert": [{"id": "a", "name": "a"}, {id: stow, name: ./plugins/stow/index.mjs}]}, {id: b},]
