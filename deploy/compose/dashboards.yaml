apiVersion: 1
providers:
  - name: tidegate
    options: {path: /dashboards}
