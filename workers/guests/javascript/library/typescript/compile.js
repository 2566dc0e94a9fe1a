// Turns TypeScript into JavaScript with sucrase, which keeps every statement on its line and checks no types.
//
// This puts sucrase's parts together itself. Its own `transform` would also load source maps and a checker of options,
// which take longer than a script does.
import { HelperManager } from "sucrase/dist/esm/HelperManager.js";
import identifyShadowedGlobals from "sucrase/dist/esm/identifyShadowedGlobals.js";
import NameManager from "sucrase/dist/esm/NameManager.js";
import { parse } from "sucrase/dist/esm/parser/index.js";
import { TokenType } from "sucrase/dist/esm/parser/tokenizer/types.js";
import { state } from "sucrase/dist/esm/parser/traverser/base.js";
import TokenProcessor from "sucrase/dist/esm/TokenProcessor.js";
import RootTransformer from "sucrase/dist/esm/transformers/RootTransformer.js";
import getTSImportedNames from "sucrase/dist/esm/util/getTSImportedNames.js";

const OPTIONS = { transforms: ["typescript"], disableESTransforms: true };
const OBJECT_MARK = ";$sandpool$object$=";
const NO_NAMESPACES = "a namespace that holds code is not supported; use a plain object or a module";
const DECLARES_A_VALUE = /^(const|let|var|function|class|enum)$/;
const CONTINUES_AN_EXPRESSION = [TokenType.parenL, TokenType.bracketL, TokenType.backQuote, TokenType.regexp];

const opensBrace = ({ type }) => type === TokenType.braceL || type === TokenType.dollarBraceL;

function syntaxError(message, code, at, filename) {
  const lines = code.slice(0, at).split("\n");
  const error = new SyntaxError(message);
  error.stack = `    at ${filename}:${lines.length}:${lines.at(-1).length + 1}\n${error.stack}`;
  return error;
}

// Throws as sucrase's parser does.
function refuse(token, message) {
  throw Object.assign(new SyntaxError(message), { pos: token.start });
}

// Removing types must not join two statements, in code that leaves out semicolons.
class StatementKeeper extends RootTransformer {
  processPossibleTypeRange() {
    const { tokens } = this;
    const first = tokens.currentToken();
    if (!super.processPossibleTypeRange()) return false;
    const last = tokens.tokenAtRelativeIndex(-1);
    // Type arguments, an annotation and a `this` parameter are each followed by the rest of their own statement.
    const mayBeLast = !"<:?".includes(tokens.code[first.start]) && last.type !== TokenType.comma;
    if (last.type === TokenType.semi || (mayBeLast && CONTINUES_AN_EXPRESSION.includes(tokens.currentToken().type))) tokens.appendCode(";");
    return true;
  }
}

// Sucrase takes every namespace for a type, and would silently drop the code in one.
function refuseNamespaces(code, tokens) {
  const textAt = (index) => code.slice(tokens[index]?.start ?? 0, tokens[index]?.end ?? 0);
  for (let at = 0; at < tokens.length; at++) {
    if (!tokens[at].isType) continue;
    const word = textAt(at);
    if (word !== "namespace" && word !== "module" && word !== "global") continue;
    let open = at + (word === "global" ? 1 : 2);
    while (textAt(open) === ".") open += 2;
    if (textAt(open) !== "{" || /^[:=]/.test(textAt(at + 1))) continue;
    let hasCode = !/^(export|interface|type|declare|namespace|})$/.test(textAt(open + 1));
    let end = open + 1;
    for (let depth = 1; depth; end++) {
      depth += opensBrace(tokens[end]) - (tokens[end].type === TokenType.braceR);
      hasCode ||= DECLARES_A_VALUE.test(textAt(end)) && /^[\w$[{*]/.test(textAt(end + 1)) && textAt(end - 1) !== "declare";
    }
    if (hasCode && textAt(at - 1) !== "declare") refuse(tokens[at], NO_NAMESPACES);
    at = end - 1;
  }
}

function transform(code, isCell) {
  const { tokens, scopes } = parse(code, false, true, false);
  // Sucrase would run `f(size: 5)` as `f(size)`. The build has it mark such a colon.
  const stray = tokens.find(({ isStray }) => isStray);
  if (stray) refuse(stray, `Unexpected token '${code[stray.start]}'`);
  if (/\b(namespace|module)\s+[\w$]/.test(code)) refuseNamespaces(code, tokens);
  const nameManager = new NameManager(code, tokens);
  const helperManager = new HelperManager(nameManager);
  const tokenProcessor = new TokenProcessor(code, tokens, false, true, helperManager);
  const imported = getTSImportedNames(tokenProcessor);
  identifyShadowedGlobals(tokenProcessor, scopes, imported);
  // A cell's imports are for later cells too. But if one is used as a type, the module may have no such export.
  const keepUnusedImports = isCell && !tokens.some(({ isType, start, end }) => isType && imported.has(code.slice(start, end)));
  const context = { tokenProcessor, scopes, nameManager, helperManager, importProcessor: null };
  return new StatementKeeper(context, OPTIONS.transforms, false, { ...OPTIONS, keepUnusedImports }).transform().code;
}

// Returns the offset of the outermost brace that was open where the parser failed, or undefined.
function openBraceAt(position) {
  const open = [];
  for (const token of state.tokens) {
    if (token.start >= position) break;
    if (opensBrace(token)) open.push(token.start);
    else if (token.type === TokenType.braceR) open.pop();
  }
  return open[0];
}

// A job may end with an object such as `{a: 1, b: 2}`, which sucrase takes for a broken block. So it is shown an
// assignment there instead, which is taken out again, and the engine then decides what the braces are.
function transformWithLastObject(code, brace, isCell) {
  try {
    return transform(code.slice(0, brace) + OBJECT_MARK + code.slice(brace), isCell).replace(OBJECT_MARK, "");
  } catch {
    return undefined;
  }
}

// Returns the JavaScript, or throws a SyntaxError whose stack has its place. `hasTypes` on that says whether the parser
// had met anything that only TypeScript has.
export function stripTypes(code, filename) {
  const isCell = filename.startsWith("cell ");
  try {
    return transform(code, isCell);
  } catch (problem) {
    if (problem.pos === undefined) throw problem;
    const hasTypes = problem.message === NO_NAMESPACES || state.tokens.some(({ isType, start }) => isType && start < problem.pos);
    const brace = filename[0] === "/" ? undefined : openBraceAt(problem.pos);
    const stripped = brace === undefined ? undefined : transformWithLastObject(code, brace, isCell);
    if (stripped !== undefined) return stripped;
    const error = syntaxError(problem.message.replace(/ \(\d+:\d+\)$/, ""), code, problem.pos, filename);
    throw Object.defineProperty(error, "hasTypes", { value: hasTypes });
  }
}

function placeOf(error) {
  const [, line, column] = /:(\d+):(\d+)/.exec(error.stack) ?? [0, 0, 0];
  return line * 2 ** 24 + Number(column);
}

// Compiles code, which failed as JavaScript with `problem`, as TypeScript. If that fails too, the error is the one for
// the language that the code seems to be in.
export function retryAsTypeScript(code, filename, compile, problem) {
  let stripped;
  try {
    stripped = stripTypes(code, filename);
  } catch (other) {
    const isBetter = other.hasTypes && (placeOf(other) > placeOf(problem) || other.message === NO_NAMESPACES);
    throw isBetter ? other : problem;
  }
  if (stripped === code) throw problem;
  return compile(stripped, filename);
}
