apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
- resources: [secrets]
  providers:
  - aesgcm:
      keys: [{name: test-key, secret: b25seSBmb3IgdGhlIHRlc3RzIG9mIHRoZSBwbHVnaW4=}]
