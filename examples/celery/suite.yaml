# The sample suite, in four shards.
extends: ../../assets/suite.yaml
name: sharded
shards: 4
