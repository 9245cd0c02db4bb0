version: "2"
run:
  timeout: 30m
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, gocritic, misspell, nolintlint, revive, unconvert, usestdlibvars]
  settings:
    misspell:
      ignore-rules: [cancelled]
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    staticcheck:
      dot-import-whitelist: [github.com/onsi/gomega]
    revive:
      enable-default-rules: true
      rules:
        - name: dot-imports
          arguments: [{allowedPackages: [github.com/onsi/gomega]}]
    depguard:
      rules:
        the-planner-is-pure:
          files: ["**/internal/plan/*.go", "!$test"]
          list-mode: strict
          allow: [cmp, crypto/sha256, encoding/hex, fmt, maps, slices, strconv, strings, time]
        hosts-and-certificates-know-no-kubernetes:
          files: ["**/internal/pki/**", "**/internal/agent/**", "**/internal/etcd/**", "**/cmd/etcd-agent/**"]
          deny:
            - {pkg: k8s.io, desc: "this code runs without Kubernetes"}
            - {pkg: sigs.k8s.io, desc: "this code runs without Kubernetes"}
            - {pkg: github.com/capi-etcd/cluster-api-provider-etcd/api, desc: "this code runs without Kubernetes"}
        one-importer-of-etcd:
          files: ["!$test", "!**/internal/etcd/**", "!**/test/**"]
          deny:
            - {pkg: go.etcd.io, desc: "go through internal/etcd"}
        imports-run-one-way:
          files: ["!$test", "**/api/**", "**/internal/**", "!**/test/**"]
          deny:
            - {pkg: github.com/capi-etcd/cluster-api-provider-etcd/controllers, desc: "controllers import the rest, not the reverse"}
            - {pkg: github.com/capi-etcd/cluster-api-provider-etcd/bootstrap, desc: "bootstrap imports the rest, not the reverse"}
        the-api-stands-alone:
          files: ["!$test", "**/api/**", "!**/test/**"]
          deny:
            - {pkg: github.com/capi-etcd/cluster-api-provider-etcd/internal, desc: "others import the API"}
            - {pkg: sigs.k8s.io/controller-runtime, desc: "others import the API"}
        no-test-code-is-shipped:
          files: ["!$test", "!**/test/**", "!**/agenttest/**"]
          deny:
            - {pkg: github.com/capi-etcd/cluster-api-provider-etcd/test, desc: "test code never enters a shipped binary"}
            - {pkg: github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/agenttest, desc: "test code never enters a shipped binary"}
            - {pkg: testing, desc: "test code never enters a shipped binary"}
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/capi-etcd/cluster-api-provider-etcd]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
