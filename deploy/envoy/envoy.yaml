# Envoy in front of an application on port 4000, asking Penstock on port 8081.
static_resources:
  listeners:
    - address:
        socket_address: { address: 127.0.0.1, port_value: 8000 }
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: ingress
                # For a load balancer on 127.0.0.1, Envoy then names its own host's address. List
                # that in Penstock's clients.trusted_proxies.
                use_remote_address: true
                upgrade_configs:
                  - upgrade_type: websocket
                route_config:
                  virtual_hosts:
                    - name: application
                      domains: ["*"]
                      routes:
                        - match: { prefix: / }
                          route: { cluster: application }
                # Envoy drops the body and headers of a 5xx from the check, so Penstock's 503 comes as 424.
                local_reply_config:
                  mappers:
                    - filter:
                        status_code_filter:
                          comparison: { op: EQ, value: { default_value: 424, runtime_key: penstock.unavailable } }
                      status_code: 503
                http_filters:
                  # Under the usual name, a route that turns off the site's own ext_authz would turn this off too.
                  # Put it behind a buffer filter, whose size limit misses a body that arrives during the check.
                  - name: penstock
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
                      transport_api_version: V3
                      stat_prefix: penstock
                      # The default is 403.
                      status_on_error: { code: ServiceUnavailable }
                      # Without it, repeated header lines are joined, and read as a new key.
                      encode_raw_headers: true
                      # Any header may be part of a key.
                      allowed_headers:
                        patterns:
                          - safe_regex: { regex: ".+" }
                      disallowed_headers:
                        patterns:
                          - exact: connection
                          - exact: upgrade
                          # For a gRPC type, Envoy reports a failed check with 200, and takes that for a yes.
                          - exact: content-type
                      http_service:
                        # Above every max_wait. Tell Penstock of a change, in gateway.timeout.
                        server_uri: { uri: http://penstock, cluster: penstock, timeout: 5s }
                        path_override: /envoy
                        authorization_request:
                          headers_to_add:
                            - { key: x-original-uri, value: "%REQ(:path)%" }
                            - { key: x-real-ip, value: "%DOWNSTREAM_DIRECT_REMOTE_ADDRESS_WITHOUT_PORT%" }
                        authorization_response:
                          allowed_client_headers_on_success:
                            patterns:
                              - contains: ratelimit
                              - exact: access-control-expose-headers
                              - exact: vary
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

  clusters:
    - name: penstock
      # A request that max_wait holds keeps its check open, and 1,024 of those would stop all others.
      circuit_breakers:
        thresholds: [{ max_connections: 100000, max_pending_requests: 100000, max_requests: 100000 }]
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: { http_protocol_options: {} }
          # Below server.idle_timeout, so that Penstock never closes a connection as it is reused.
          common_http_protocol_options: { idle_timeout: 60s }
      load_assignment:
        cluster_name: penstock
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: { address: 127.0.0.1, port_value: 8081 }

    - name: application
      load_assignment:
        cluster_name: application
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: { address: 127.0.0.1, port_value: 4000 }
