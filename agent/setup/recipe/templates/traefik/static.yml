# spoofwall: add this to Traefik's static configuration, and the middleware to each
# entry point that serves sites. Traefik must be restarted.
experimental:
  localPlugins:
    spoofwall:
      moduleName: spoofwall
entryPoints:
  websecure:
    http:
      middlewares: [spoofwall@file]
