version: "2"
run:
  build-tags: [bench, fixtures, pods, soak]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, exhaustive, forbidigo, funlen, gocritic, intrange, misspell, nolintlint, revive, unconvert, unparam, usestdlibvars]
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    forbidigo:
      forbid:
        - {pattern: '^time\.(Now|Since|Until|Sleep|After)$', msg: the state machine is given the time}
    funlen: {lines: 70, statements: 45}
    nolintlint: {require-explanation: true, require-specific: true}
    depguard:
      rules:
        imports-point-one-way:
          files: ["!**/cmd/**", "!**/e2e/**", "!$test"]
          deny:
            - {pkg: github.com/tfagent/tfagent/agent, desc: only the command may import the agent}
        only-the-agent-imports-the-controller:
          files: ["!**/agent/*.go", "!**/internal/controller/**", "!**/e2e/**", "!$test"]
          deny:
            - {pkg: github.com/tfagent/tfagent/internal/controller, desc: imports go agent → controller → run → pipeline → runner}
        only-its-callers-import-a-run:
          files: ["!**/agent/*.go", "!**/internal/controller/*.go", "!**/internal/admin/*.go", "!$test"]
          deny:
            - {pkg: github.com/tfagent/tfagent/internal/run$, desc: imports go agent → controller → run → pipeline → runner}
        the-page-goes-through-the-client:
          files: ["**/internal/web/**", "!$test"]
          deny:
            - {pkg: k8s.io, desc: the client makes every call}
            - {pkg: github.com/tfagent/tfagent/internal/admin, desc: the page never serves state}
            - {pkg: github.com/tfagent/tfagent/internal/state$, desc: the page never serves state}
        the-core-knows-no-kubernetes:
          files: ["**/internal/lifecycle/**", "**/internal/pipeline/**", "!$test"]
          deny:
            - {pkg: k8s.io, desc: the run connects them to the cluster}
            - {pkg: github.com/tfagent/tfagent/internal/kube, desc: the run connects them to the cluster}
            - {pkg: github.com/tfagent/tfagent/internal/store, desc: the run connects them to the cluster}
            - {pkg: github.com/tfagent/tfagent/internal/state$, desc: the run connects them to the cluster}
            - {pkg: github.com/tfagent/tfagent/internal/observe, desc: the run connects them to the cluster}
            - {pkg: github.com/tfagent/tfagent/internal/report, desc: the run connects them to the cluster}
            - {pkg: github.com/tfagent/tfagent/statestore, desc: the run connects them to the cluster}
        the-state-machine-is-pure:
          files: ["**/internal/lifecycle/**", "!$test"]
          deny:
            - {pkg: os, desc: it does no I/O}
            - {pkg: net, desc: it does no I/O}
            - {pkg: context, desc: it does no I/O}
            - {pkg: log, desc: it does no I/O}
            - {pkg: github.com/tfagent/tfagent/internal/pipeline, desc: it does no I/O}
            - {pkg: github.com/tfagent/tfagent/runner, desc: it does no I/O}
            - {pkg: math/rand, desc: equal events must give equal records}
            - {pkg: crypto/rand, desc: equal events must give equal records}
        the-runner-imports-no-caller:
          files: ["**/runner/*.go", "**/internal/engine/**", "!$test"]
          deny:
            - {pkg: github.com/tfagent/tfagent/internal/pipeline, desc: imports go pipeline → runner}
        the-runner-knows-no-kubernetes:
          files: ["**/runner/*.go", "!$test"]
          deny:
            - {pkg: k8s.io, desc: the runner works on one directory}
            - {pkg: github.com/tfagent/tfagent/statestore, desc: the agent connects the two}
        the-store-knows-no-engine:
          files: ["**/statestore/*.go"]
          deny:
            - {pkg: github.com/tfagent/tfagent/runner, desc: the agent connects the two}
        settings-do-no-io:
          files: ["**/workspace/*.go", "!$test"]
          deny:
            - {pkg: os, desc: settings are parsed from bytes}
            - {pkg: k8s.io/client-go, desc: settings are parsed from bytes}
  exclusions:
    rules:
      # A deferred Close is only ever of something that was read, or of a lock.
      - {linters: [errcheck], source: '^\s*defer .*Close\(\)'}
      - {linters: [errcheck], source: '^\s*defer os\.RemoveAll', path: _test\.go}
      - {linters: [forbidigo], path-except: internal/lifecycle/}
      - {linters: [funlen], path: _test\.go}
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/tfagent]
