// Lets the conformance suite load on Node 20. It imports fs.globSync, which came with Node 22 and which no scenario calls.

import fs from "node:fs";
import { register } from "node:module";
import { isMainThread } from "node:worker_threads";

const WITH_GLOB = 'data:text/javascript,export * from "node:fs"; export { default } from "node:fs"; export let globSync;';

export function resolve(specifier, context, next) {
  const isSuites = specifier === "fs" && context.parentURL.includes("/conformance/dist/");
  return isSuites ? { url: WITH_GLOB, shortCircuit: true } : next(specifier, context);
}

if (isMainThread && !fs.globSync) register(import.meta.url);
