%YAML 1.2
---
application:
  title: covseg - COVID-19 lung lesions in chest CT and X-ray (research only)
  version: 0.3.0
  inputFormats: ["file"]
  outputFormats: ["file"]

resources:
  cpu: 2
  gpu: 0
  memory: 4Gi
