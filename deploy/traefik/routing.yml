http:
  routers:
    application:
      rule: PathPrefix(`/`)
      service: application

  services:
    application:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:4000

  middlewares:
    penstock:
      chain:
        middlewares: [penstock-clean, penstock-ask]

    # A load balancer passes these on from the client, and Traefik would then believe them.
    # If yours always sets X-Forwarded-Host itself, take that line out.
    penstock-clean:
      headers:
        customRequestHeaders:
          X-Forwarded-Method: ""
          X-Forwarded-Uri: ""
          X-Forwarded-Host: ""

    # It keeps only two idle connections. Across a network, Traefik's 28,000 ports last for about
    # 470 new ones a second, unless its host has net.ipv4.tcp_tw_reuse=1.
    penstock-ask:
      forwardAuth:
        address: http://127.0.0.1:8081/traefik
        # Keeps the X-Forwarded-For of the entry point's trustedIPs. Traefik 3 marks the option
        # as deprecated, but warns where it is unset.
        trustForwardHeader: true
        # Gives the application back what penstock-clean took, as the request's Host.
        authResponseHeaders: [X-Forwarded-Host]
        # Traefik can't put these on an allowed response. It hands them to the application.
        authResponseHeadersRegex: ^(X-|Anthropic-)?Ratelimit
        # No maxResponseBodySize: Traefik would allocate it for each request, and answer 401 past it.
        # Penstock's longest answer is your refusal_body. Under `wrk -c64`, Traefik 3.7 took 245 µs
        # of CPU for a request without it, 280 µs with 16 KiB and 770 µs with 1 MiB.
