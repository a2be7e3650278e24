# Three nodes with TLS. Set the image to your own build of the Dockerfile, and then:
#
#   ./make-secrets secrets roostdb roostdb-0.roostdb-nodes roostdb-1.roostdb-nodes roostdb-2.roostdb-nodes
#   mv secrets/ca-key.pem SOMEWHERE-SAFE
#   kubectl create secret generic roostdb --from-file=secrets
#   kubectl apply -f kubernetes.yaml
#
# Clients in the same namespace connect to roostdb:7433.
apiVersion: v1
kind: Service
metadata:
  name: roostdb
spec:
  selector: { app.kubernetes.io/name: roostdb }
  ports: [{ name: resp, port: 7433 }]
---
apiVersion: v1
kind: Service
metadata:
  name: roostdb-nodes
spec:
  clusterIP: None
  # Nodes become ready only by finding each other.
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: roostdb }
  ports: [{ name: resp, port: 7433 }, { name: http, port: 7480 }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: roostdb
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: roostdb }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: roostdb
spec:
  serviceName: roostdb-nodes
  replicas: 3
  # No founder is ready until all have met.
  podManagementPolicy: Parallel
  minReadySeconds: 5
  selector:
    matchLabels: { app.kubernetes.io/name: roostdb }
  template:
    metadata:
      labels: { app.kubernetes.io/name: roostdb }
    spec:
      automountServiceAccountToken: false
      # They would be variables named ROOSTDB_..., as the settings are.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Otherwise each mount would open the data files to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: { app.kubernetes.io/name: roostdb }
      containers:
        - name: roostdb
          image: roostdb:0.1.0
          env:
            - { name: POD, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
            - { name: ROOSTDB_ADVERTISE, value: "$(POD).roostdb-nodes:7433" }
            - name: ROOSTDB_PEERS
              value: roostdb-0.roostdb-nodes:7433,roostdb-1.roostdb-nodes:7433,roostdb-2.roostdb-nodes:7433
            - { name: ROOSTDB_HTTP, value: "0.0.0.0:7480" }
            - { name: ROOSTDB_LOG_FORMAT, value: json }
            - { name: ROOSTDB_PASSWORD_FILE, value: /secrets/password }
            - { name: ROOSTDB_PEER_SECRET_FILE, value: /secrets/peer-secret }
            - { name: ROOSTDB_HTTP_TOKEN_FILE, value: /secrets/http-token }
            - { name: ROOSTDB_TLS_CERT, value: /secrets/node.pem }
            - { name: ROOSTDB_TLS_KEY, value: /secrets/node-key.pem }
            - { name: ROOSTDB_TLS_CA, value: /secrets/ca.pem }
          ports: [{ name: resp, containerPort: 7433 }, { name: http, containerPort: 7480 }]
          livenessProbe:
            httpGet: { path: /livez, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            requests: { cpu: "2", memory: 8Gi }
            # The default of --max-memory follows this.
            limits: { memory: 8Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: secrets, mountPath: /secrets, readOnly: true }
      volumes:
        - name: secrets
          secret: { secretName: roostdb, defaultMode: 0440 }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 50Gi }
