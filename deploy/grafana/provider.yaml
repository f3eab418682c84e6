apiVersion: 1
providers:
  - name: unbait
    type: file
    options: { path: /etc/grafana/dashboards }
