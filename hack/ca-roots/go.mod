module github.com/capi-etcd/cluster-api-provider-etcd/hack/ca-roots

go 1.26.8

require golang.org/x/crypto/x509roots/fallback v0.0.0-20261030153154-30a33513ff6d
