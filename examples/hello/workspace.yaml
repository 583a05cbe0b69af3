applyPolicy: Automatic
variables:
  - {name: greeting, value: hello}
