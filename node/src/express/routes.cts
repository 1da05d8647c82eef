// Lists the routes of an Express 4 or 5 application, and finds those that lie ahead of a request.

import { patternOf } from "../route-patterns.cjs";

interface Route {
  path: unknown;
  methods: Record<string, boolean>;
  stack: Layer[];
}

interface Layer {
  route?: Route;
  handle: { stack?: Layer[] };
  /** Within a route. */
  method?: string;
  name: string;
  /** What the last `match` took of its path, in the versions where that gives a boolean. */
  path?: string;
  match(path: string): boolean | { path: string };
}

export interface RoutedApp {
  parent?: RoutedApp;
  path?(): string;
  _router?: { stack: Layer[] };
  router?: { stack: Layer[] };
}

/** Express keeps no public text of a mount path, so mounts are found by trying a policy's own path on them. */
export function routesNear(app: RoutedApp, path: string): string[] {
  if (app.parent !== undefined) return ["/*"];
  return routesOf(layersOf(app), "", path);
}

function layersOf(app: RoutedApp): Layer[] {
  // In Express 4, reading `router` throws.
  return (app._router ?? app.router)?.stack ?? [];
}

/** What a request will meet after a middleware, as far as the end of its route. */
export interface Ahead {
  handlers: object[];
  /** That route's own path. Express keeps no text of a mount path, so routers are told apart by their order. */
  route?: string;
}

/** `path` is the whole path. It gives `undefined` where the middleware can't be found, as when another function wraps it. */
export function lookAhead(app: RoutedApp, middleware: object, method: string, path: string): Ahead | undefined {
  let ahead: Ahead | undefined;
  for (const [layer, routers] of layersFor(layersOf(app), pathWithin(app, path), [])) {
    const handlers = layer.route ? handlersOf(layer.route, method.toLowerCase()) : [layer.handle];
    const place = handlers.lastIndexOf(middleware);
    if (place !== -1) ahead = { handlers: [] };
    if (ahead === undefined) continue;
    ahead.handlers.push(...handlers.slice(place + 1));
    if (layer.route && handlers.length > 0) {
      return { ...ahead, route: `${layer.route.path}${routers.length > 0 ? ` in router ${routers.join(".")}` : ""}` };
    }
    if (["mounted_app", "app"].includes(layer.name)) break;
  }
  return ahead;
}

/** An application that is mounted in another sees a path without its mount path. */
function pathWithin(app: RoutedApp, path: string): string {
  const mount = app.parent === undefined ? "" : (app.path?.() ?? "");
  const segments = mount.split("/").filter((segment) => segment !== "").length;
  return `/${path.split("/").slice(1 + segments).join("/")}`;
}

/** Each layer that matches, with the places of the routers that it lies in. */
function* layersFor(layers: Layer[], path: string, routers: number[]): Generator<[Layer, number[]]> {
  let place = 0;
  for (const layer of layers) {
    const [mount, { stack }] = [mountOf(layer, path), layer.handle];
    if (stack !== undefined) place += 1;
    if (mount === undefined) continue;
    if (stack === undefined) yield [layer, routers];
    else yield* layersFor(stack, path.slice(mount.length) || "/", [...routers, place]);
  }
}

function handlersOf({ methods, stack }: Route, method: string): object[] {
  const served = method === "head" && !methods.head ? "get" : method;
  return stack.filter((step) => step.method === undefined || step.method === served).map(({ handle }) => handle);
}

function routesOf(layers: Layer[], prefix: string, rest: string): string[] {
  return layers.flatMap((layer) => {
    if (layer.route !== undefined) {
      const paths = [layer.route.path].flat().map((path) => `${prefix}/${typeof path === "string" ? path : "*"}`);
      return Object.keys(layer.route.methods).flatMap((method) => paths.map((path) => patternOf(method, path)));
    }
    const { stack } = layer.handle;
    const mount = mountOf(layer, rest);
    const anything = [patternOf(undefined, `${prefix}${mount ?? ""}/*`)];
    // A wildcard or a parameter may stand for the mount path.
    if (mount === undefined) return /[*:]/.test(rest) && couldBeMounted(layer, rest) ? anything : [];
    if (stack !== undefined) return routesOf(stack, prefix + mount, rest.slice(mount.length) || "/");
    // A handler with a path of its own, or another application, may serve anything beneath it.
    return mount !== "" || ["mounted_app", "serveStatic", "app"].includes(layer.name) ? anything : [];
  });
}

function mountOf(layer: Layer, path: string): string | undefined {
  try {
    const match = layer.match(path);
    return match ? (match === true ? layer : match).path?.replace(/\/$/, "") : undefined;
  } catch {
    return undefined;
  }
}

/** Where the policy's path opens up within its first three segments, a router at `/api/v1` may lie under it. */
function couldBeMounted(layer: Layer, path: string): boolean {
  return layer.handle.stack !== undefined && /^(\/[^/]*){0,2}\/[^/]*[*:]/.test(path);
}
