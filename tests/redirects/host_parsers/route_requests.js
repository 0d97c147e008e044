/**
 * Route requests with each host's own code. Standard input holds a JSON array of cases, and standard output gets,
 * for each case, the `[status, location]` or null for each URL.
 */
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { runInNewContext } from "node:vm";
import { createMatcher } from "@netlify/redirect-matcher";
import { parseAllRedirects } from "@netlify/redirect-parser";
import { getTransformedRoutes } from "@vercel/routing-utils";

/** @typedef {[number, string] | null} Answer */
/** @typedef {{server: string, name: string, text: string, urls: string[]}} Case */

/** @type {(testCase: Case) => Promise<Answer[]>} */
async function routeNetlify({ name, text, urls }) {
  const directory = mkdtempSync(join(tmpdir(), "siteatlas-netlify-"));
  const path = join(directory, name);
  writeFileSync(path, text);
  const files = name.endsWith(".toml") ? { netlifyConfigPath: path } : { redirectsFiles: [path] };
  const { redirects } = await parseAllRedirects(/** @type {any} */ ({ ...files, minimal: false }));
  rmSync(directory, { recursive: true });
  const matcher = await createMatcher(redirects.map((/** @type {any} */ rule) => ({ ...rule, params: rule.query })));
  const answers = urls.map((address) => {
    const url = new URL(address);
    const request = { scheme: url.protocol.slice(0, -1), host: url.host, query: url.search.slice(1) };
    // The matcher takes a decoded path, while Netlify's documentation asks for encoded sources.
    const match =
      matcher.match({ ...request, path: decodeURIComponent(url.pathname) }) ??
      matcher.match({ ...request, path: url.pathname });
    return /** @type {Answer} */ (match?.type === "match" ? [match.status, match.to] : null);
  });
  matcher.close();
  return answers;
}

/** @type {(condition: any, url: URL) => boolean} */
function testVercelCondition({ type, key, value = ".*" }, url) {
  const actual = type === "host" ? url.hostname : type === "query" ? url.searchParams.get(key) : null;
  return actual !== null && new RegExp(`^(?:${value})$`).test(actual);
}

/** @type {(testCase: Case) => Answer[]} */
function routeVercel({ text, urls }) {
  const { routes, error } = getTransformedRoutes(JSON.parse(text));
  if (error) throw new Error(error.message);
  return urls.map((address) => {
    const url = new URL(address);
    for (const route of /** @type {any[]} */ (routes ?? [])) {
      const match = new RegExp(route.src).exec(url.pathname);
      const holds = (/** @type {any} */ condition) => testVercelCondition(condition, url);
      if (match && (route.has ?? []).every(holds) && !(route.missing ?? []).some(holds)) {
        /** @type {string | undefined} */
        const location = route.headers?.Location;
        return location ? [route.status, location.replace(/\$(\d+)/g, (_, index) => match[index] ?? "")] : null;
      }
    }
    return null;
  });
}

/** wrangler exports neither its parser nor its matcher, so their modules are cut out of its bundle and run. */
function loadCloudflareCode() {
  const root = dirname(createRequire(import.meta.url).resolve("wrangler/package.json"));
  const modules = readFileSync(join(root, "wrangler-dist", "cli.js"), "utf8").split(/^(?=\/\/ \.\.\/)/m);
  const source = modules
    .filter((text) => /^\/\/ \S*(configuration\/(constants|validateURL|parseRedirects)|rules-engine)\.ts/.test(text))
    .join("");
  const initializers = [...source.matchAll(/^var (init_\S+) =/gm)].map((match) => `${match[1]}();`).join("");
  const names = "({ parseRedirects, generateRulesMatcher, normalizeRedirectTarget })";
  return runInNewContext(source + initializers + names, { URL, __esmMin: (/** @type {unknown} */ run) => run });
}

const cloudflare = loadCloudflareCode();

/** @type {(testCase: Case) => Answer[]} */
function routeCloudflare({ text, urls }) {
  const { rules } = cloudflare.parseRedirects(text);
  const match = cloudflare.generateRulesMatcher(
    Object.fromEntries(rules.map((/** @type {any} */ rule) => [rule.from, rule])),
    (/** @type {any} */ rule, /** @type {unknown} */ values) => [
      rule.status,
      cloudflare.normalizeRedirectTarget(rule.to, values),
    ],
  );
  return urls.map((url) => match({ request: { url } })[0] ?? null);
}

/** @type {Record<string, (testCase: Case) => Answer[] | Promise<Answer[]>>} */
const routers = { netlify: routeNetlify, vercel: routeVercel, "cloudflare-pages": routeCloudflare };
const results = [];
for (const testCase of JSON.parse(readFileSync(0, "utf8"))) {
  const routeRequests = routers[testCase.server];
  if (!routeRequests) throw new Error(`unknown server: ${testCase.server}`);
  results.push(await routeRequests(testCase));
}
process.stdout.write(JSON.stringify(results));
