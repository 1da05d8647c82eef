// Lists the routes of a Fastify application.

import type { FastifyInstance } from "fastify";

import { patternOf } from "../route-patterns.cjs";

/** From the router's printed tree, since an `onRoute` hook misses the routes that were added before it. */
export function fastifyRoutes(fastify: FastifyInstance): string[] {
  const pieces: string[] = [];
  return fastify
    .printRoutes()
    .split("\n")
    .flatMap((line) => {
      const node = /^(.*?)[├└]── (\(empty root node\)|\S*)/.exec(line);
      if (node !== null) {
        pieces.length = node[1].length / 4;
        pieces.push(node[2].startsWith("(") ? "" : node[2]);
      }
      const methods = / \(([A-Z][A-Z, -]*)\)/.exec(line)?.[1].split(", ") ?? [];
      return methods.map((method) => patternOf(method, pieces.join("")));
    });
}
