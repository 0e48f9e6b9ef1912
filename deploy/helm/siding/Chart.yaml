apiVersion: v2
name: siding
description: Delivers Kafka messages to other systems, parks what fails, and loses none
type: application
version: 0.2.0
appVersion: 0.2.0
# The first whose pods can sleep before a stop without a shell.
kubeVersion: ">=1.30.0-0"
