// Lays out a release in the folder `npm`: a package for each platform's files in node/native, and the
// main package, which lists those as optional dependencies and holds no compiled file itself.

import { chmodSync, cpSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";

const [out = "npm"] = process.argv.slice(2);
const manifest = JSON.parse(readFileSync("package.json", "utf8"));
const { name, version, license, engines } = manifest;
/** @type {string[]} */
const platforms = createRequire(import.meta.url)("../dist/platform.cjs").PLATFORMS;

/** @type {(fields: Record<string, unknown>) => string} */
function startPackage(fields) {
  const folder = join(out, String(fields.name));
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, "package.json"), `${JSON.stringify(fields, null, 2)}\n`);
  for (const file of ["LICENSE-APACHE", "LICENSE-MIT"]) cpSync(file, join(folder, file));
  return folder;
}

/** @type {Record<string, string>} */
const optionalDependencies = {};
for (const platform of platforms) {
  const files = readdirSync("node/native").filter((file) => file.split(".")[1] === platform);
  if (files.length === 0) {
    console.error(`node/native has nothing for ${platform}`);
    process.exitCode = 1;
    continue;
  }
  const [os, cpu, abi] = platform.split("-");
  const libc = os === "linux" ? [abi === "gnu" ? "glibc" : "musl"] : undefined;
  const [description, main] = [`${name}'s compiled files for ${platform}`, `penstock.${platform}.node`];
  const folder = startPackage({ name: `${name}-${platform}`, version, description, license, engines, main, os: [os], cpu: [cpu], libc });
  for (const file of files) {
    cpSync(join("node/native", file), join(folder, file));
    // A workflow's artifacts lose their modes.
    chmodSync(join(folder, file), 0o755);
  }
  optionalDependencies[`${name}-${platform}`] = version;
}

const folder = startPackage({ ...manifest, scripts: undefined, devDependencies: undefined, optionalDependencies });
for (const path of ["node/dist", "docs", "CHANGELOG.md", "README.md"]) cpSync(path, join(folder, path), { recursive: true });
