# A self-service kind: a WebApp is a ConfigMap, a Deployment and a Service in every member.
# docs/guides/self-service.md explains it; definition-instance.yaml uses it.
apiVersion: fedsync.io/v1alpha1
kind: FederatedDefinition
metadata:
  name: webapp
spec:
  schema:
    apiVersion: v1alpha1
    kind: WebApp
    spec:
      image: string | required=true description="Image, with its tag"
      replicas: integer | default=2 minimum=0 maximum=20
      port: integer | default=8080 minimum=1 maximum=65535
      greeting: string | default="hello"
      host: string | description="Public host name; without it there is no Ingress"
    status:
      address: ${service.spec.clusterIP}
      available: ${deployment.status.availableReplicas}
  resources:
    - id: settings
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: ${schema.metadata.name}
        data:
          GREETING: ${schema.spec.greeting}
          REGION: ${cluster.labels.?region.orValue("unknown")}
    - id: deployment
      template:
        apiVersion: apps/v1
        kind: Deployment
        metadata:
          name: ${schema.metadata.name}
        spec:
          replicas: ${schema.spec.replicas}
          selector:
            matchLabels:
              app: ${schema.metadata.name}
          template:
            metadata:
              labels:
                app: ${schema.metadata.name}
              annotations:
                # Restarts the pods when the settings change.
                checksum: ${"%x".format([hash.sha256(json.marshal(settings.data))])}
            spec:
              containers:
                - name: app
                  image: ${schema.spec.image}
                  ports:
                    - containerPort: ${schema.spec.port}
                  envFrom:
                    - configMapRef:
                        name: ${settings.metadata.name}
    - id: service
      template:
        apiVersion: v1
        kind: Service
        metadata:
          name: ${schema.metadata.name}
        spec:
          selector:
            app: ${schema.metadata.name}
          ports:
            - port: 80
              targetPort: ${schema.spec.port}
    - id: ingress
      includeWhen:
        - ${has(schema.spec.host)}
      template:
        apiVersion: networking.k8s.io/v1
        kind: Ingress
        metadata:
          name: ${schema.metadata.name}
        spec:
          rules:
            - host: ${schema.spec.host}
              http:
                paths:
                  - path: /
                    pathType: Prefix
                    backend:
                      service:
                        name: ${service.metadata.name}
                        port:
                          number: 80
  federation:
    placement:
      clusterSelector: {}
    createNamespace: true
