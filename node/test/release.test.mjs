// What release 0.2.0 exports. Later releases may add to it, and change a line of its list only with an upgrade step.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import ts from "typescript";

import { ROOT } from "./support.mjs";

const ENTRIES = ["index", "express", "nestjs", "fastify", "fetch"];
/** These are made from the policy's schema, whose keys have tests of their own. */
const GENERATED = ["Policy", "Tier"];

const fileOf = (entry) => join(ROOT, `node/dist/${entry}.d.cts`);
const printer = ts.createPrinter({ removeComments: true });
const textOf = (node) => printer.printNode(ts.EmitHint.Unspecified, node, node.getSourceFile()).replace(/\s+/g, " ");

/** A line for each export, or for each of its public members. */
function declared() {
  const options = { module: ts.ModuleKind.NodeNext, noLib: true, types: [] };
  const host = ts.createCompilerHost(options);
  // The frameworks' own types would take seconds to load.
  const program = ts.createProgram(ENTRIES.map(fileOf), options, { ...host, fileExists: (name) => !name.includes("node_modules") && host.fileExists(name) });
  const checker = program.getTypeChecker();
  return ENTRIES.flatMap((entry) =>
    checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(fileOf(entry)))).flatMap((exported) => {
      const name = `${entry} ${exported.name}`;
      if (GENERATED.includes(exported.name)) return [name];
      const { declarations } = exported.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(exported) : exported;
      const parts = declarations.flatMap((node) => (node.members ? [...(node.heritageClauses ?? []), ...node.members] : [node]));
      const lines = parts.map((node) => textOf(node).trim().replace(/^(export |declare )+/, ""));
      return lines.filter((line) => !/^(private |#)/.test(line)).map((line) => `${name}: ${line}`);
    }),
  );
}

test("every name of 0.2.0 keeps its type", () => {
  const now = declared();
  const pinned = readFileSync(join(ROOT, "node/test/release-0.2.txt"), "utf8").trim().split("\n");
  assert.deepEqual(pinned.filter((line) => !now.includes(line)), []);
  assert.deepEqual(now.filter((line) => !pinned.includes(line)), [], "pin what is new");
});
