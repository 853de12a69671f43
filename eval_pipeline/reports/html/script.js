// Draws the cases that match the filters, a page at a time. Users' text enters only as text nodes.
"use strict";

const PAGE = 25;
const byId = (id) => document.getElementById(id);
const words = JSON.parse(byId("words").textContent);
const { checks, cases, passages } = JSON.parse(byId("data").textContent);
const filters = byId("filters");
let matching = [];

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.flat().filter(Boolean));
  return made;
}

const text = (...parts) => Object.assign(element("p", "text", ...parts), { dir: "auto" });
const fact = (label, value) => value && text(element("b", "", `${label}: `), value);
const badge = (state) => element("span", `badge ${state}`, words[`state.${state}`]);
const causeName = (input) => [...filters.elements.cause.options].find(({ value }) => value === input)?.text ?? input;
const figure = (value) =>
  value === null ? "–" : value && Math.abs(value) < 0.01 ? value.toPrecision(2) : value.toFixed(value < 10 ? 3 : 1);
const counted = (number) => number.toLocaleString("en-US");

function highlighted(answer, claims) {
  const spans = claims.map(([claim]) => [answer.indexOf(claim), claim]).filter(([at]) => at >= 0);
  const parts = [];
  let done = 0;
  for (const [at, claim] of spans.sort((a, b) => a[0] - b[0])) {
    if (at < done) continue;
    parts.push(answer.slice(done, at), element("mark", "", claim));
    done = at + claim.length;
  }
  return [...parts, answer.slice(done)];
}

function claimLine([claim, verdict, quote, isLabel]) {
  const label = element("span", "badge regressed", words[`claim.${verdict}`]);
  return element("div", "claim", text(label, " ", claim), fact(words[isLabel ? "label says" : "source says"], quote));
}

function hitLine([source, place], expected) {
  const name = [source ?? "–", expected.includes(source) && element("span", "up", " ✓")];
  if (place === null) return element("li", "", name);
  const summary = element("summary", "", name, element("span", "quiet", ` ${passages[place].slice(0, 120)}`));
  return element("li", "", element("details", "", summary, text(passages[place])));
}

function sampleView(heading, { answer, error, claims = [], hits = [] }, expected) {
  return element(
    "div", "sample",
    element("h3", "", heading),
    answer ? text(highlighted(answer, claims)) : !error && element("p", "quiet", words["no answer"]),
    fact(words["state.error"], error),
    claims.map(claimLine),
    hits.length && element("p", "quiet", words.retrieved),
    element("ol", "", hits.map((hit) => hitLine(hit, expected))),
  );
}

function side(label, samples, expected) {
  const heading = (at) => (samples.length > 1 ? `${label} · ${words.sample} ${at + 1}` : label);
  const views = samples.map((sample, at) => sampleView(heading(at), sample, expected));
  return views.length && element("div", "side", views);
}

function markLine([check, state, before, now, reason]) {
  const scores = before === null || before === now ? figure(now) : `${figure(before)} → ${figure(now)}`;
  const parts = [element("b", "", checks[check]), element("span", "figure", scores), badge(state)];
  return element("li", "", parts, reason && element("span", "quiet reason", reason));
}

function conversation(messages) {
  const lines = messages.map(([role, content]) => fact(words[`role.${role}`], content));
  return element("div", "sample", element("h3", "", words.history), lines);
}

function body(each) {
  const { sources = [], broke = [], marks = [], before = [], now = [] } = each;
  return element(
    "div", "body",
    fact(words["drafted by"], each.drafted),
    fact(words.suspended, each.suspended),
    fact(words["known failure"], each.known),
    each.history && conversation(each.history),
    fact(words["expected answer"], each.expected),
    fact(words["expected sources"], sources.join(", ")),
    (each.stale ?? []).map(([field, label]) => fact(words["stale label"], [field, label && ` · “${label}”`])),
    fact(words.Cause, [...new Set(each.causes?.map(([input]) => causeName(input)))].join(", ")),
    (each.retried ?? []).map(([check, outcome, told]) => fact(words[`retried.${outcome}`], `${check} · ${told}`)),
    broke.map(([stage, detail]) => fact(words.broke, [words[`stage.${stage}`], detail && ` · ${detail}`])),
    element("div", "sides", side(words.Baseline, before, sources), side(words.Now, now, sources)),
    element("ul", "shares", marks.map(markLine)),
    each.accept && [element("p", "quiet", words.accept), element("pre", "", each.accept.join("\n"))],
  );
}

function caseView(each) {
  const question = Object.assign(element("span", "", each.question), { dir: "auto" });
  const name = each.drafted && !each.id.startsWith("drafted") ? `${each.id} · ${words.drafted}` : each.id;
  const summary = element("summary", "", badge(each.state), " ", question, " ", element("span", "quiet", name));
  if (each.accepted) summary.append(" ", element("span", "badge known", words.accepted));
  const view = element("details", "card case", summary);
  view.addEventListener("toggle", () => view.append(body(each)), { once: true });
  return view;
}

const folded = (typed) =>
  typed.replace(/[‘’‚‛ʼ´`′]/g, "'").normalize("NFKD").replace(/[\u0300-\u036f]/g, "").replace(/[‐-―−]/g, "-").toLowerCase();

function searched(each) {
  const answers = [...(each.now ?? []), ...(each.before ?? [])].map((sample) => sample.answer);
  const earlier = (each.history ?? []).map(([, content]) => content);
  return (each.searched ??= folded([each.id, each.question, ...earlier, each.expected, ...answers].join("\n")));
}

// A state is one of the case's own or, once a check is chosen, that check's.
function hasState(each, state, check, mark) {
  if (check && !["known", "outdated", "stale"].includes(state)) return mark?.[1] === state;
  return each.state === state || each.found_by?.includes(state);
}

function matches(each, { terms, state, check, cause, evidence, tag, case: id }) {
  const mark = each.marks?.find(([at]) => checks[at] === check);
  const isCause = (share) => [cause, check, evidence].every((wanted, at) => !wanted || wanted === share[at]);
  return (
    (!id || each.id === id) &&
    (!state || hasState(each, state, check, mark)) &&
    (!check || state || cause || (mark && mark[1] !== "skipped")) &&
    (!cause || each.causes?.some(isCause)) &&
    (!tag || each.tags?.includes(tag)) &&
    terms.every((term) => searched(each).includes(term))
  );
}

function showMore() {
  const list = byId("list");
  const views = matching.slice(list.children.length, list.children.length + PAGE).map(caseView);
  list.append(...views);
  byId("more").hidden = list.children.length === matching.length;
  return views[0];
}

function show(found) {
  matching = found;
  byId("list").replaceChildren();
  byId("shown").textContent = `${counted(found.length)} ${words.of} ${counted(cases.length)}`;
  const first = showMore();
  if (first && (found.length === 1 || !["fine", "skipped"].includes(found[0].state))) first.open = true;
  return first;
}

// A choice that would find nothing, with the other filters as they are, is disabled.
function offerChoices(chosen) {
  const pool = cases.filter((each) => matches(each, { terms: chosen.terms, case: chosen.case }));
  for (const { name, options } of filters.querySelectorAll("select")) {
    for (const option of options) {
      const wanted = { ...chosen, evidence: "", terms: [], [name]: option.value };
      option.disabled = Boolean(option.value) && !option.selected && !pool.some((each) => matches(each, wanted));
    }
  }
}

// The address holds the section and the filters, so that Back, a reload and a copied link show the same.
const addressed = () => location.hash.match(/^#?([^?]*)\??(.*)/).slice(1);
let shownQuery = null;
let isTyping = false;

function showAddressed() {
  const [, query] = addressed();
  if (query === shownQuery) return byId("list").firstChild;
  shownQuery = query;
  for (const link of document.querySelectorAll("nav a")) link.hash = link.hash.split("?")[0] + (query && `?${query}`);
  const chosen = Object.fromEntries(new URLSearchParams(query));
  for (const field of filters.elements) {
    const value = chosen[field.name] ?? (field.name === "text" ? chosen.case : "") ?? "";
    if (field.value !== value) field.value = value;
  }
  chosen.terms = folded(chosen.text ?? "").split(/[\s?!,.;:"“”„«»]+/).filter(Boolean);
  offerChoices(chosen);
  return show(cases.filter((each) => matches(each, chosen)));
}

const focus = (view) => view?.firstChild.focus({ preventScroll: true });

function follow() {
  const [key, query] = addressed();
  const first = showAddressed();
  const section = document.querySelector(`section#${CSS.escape(key || "none")}`);
  isTyping = false;
  if (!query || !section) return;
  if (key === "cases") focus(first);
  else Object.assign(section, { tabIndex: -1 }).focus({ preventScroll: true });
  section.scrollIntoView();
}

// Each choice, and each stretch of typing, is one step for Back to undo.
filters.addEventListener("input", ({ target }) => {
  const chosen = [...new FormData(filters)].filter(([, value]) => value);
  const isText = target.name === "text";
  history[isText && isTyping ? "replaceState" : "pushState"](null, "", `#cases?${new URLSearchParams(chosen)}`);
  isTyping = isText;
  showAddressed();
});
filters.addEventListener("submit", (event) => event.preventDefault());
byId("more").addEventListener("click", () => focus(showMore()));
addEventListener("hashchange", follow);
// A link to the address that is already shown changes nothing, so it is followed here.
addEventListener("click", (event) => event.target.closest("a")?.hash === location.hash && follow());

for (const chart of document.querySelectorAll("#trends figure")) {
  const points = [...chart.querySelectorAll("g")];
  const read = (point) => {
    for (const each of points) each.tabIndex = each === point ? 0 : -1;
    chart.querySelector(".reading").textContent = point.querySelector("title").textContent;
  };
  points.forEach((point, at) => {
    for (const type of ["focus", "pointerenter", "click"]) point.addEventListener(type, () => read(point));
    point.addEventListener("keydown", ({ key }) => points[at + { ArrowLeft: -1, ArrowRight: 1 }[key]]?.focus());
  });
}

byId("theme").addEventListener("click", () => {
  const root = document.documentElement.dataset;
  const dark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = dark ? "light" : "dark";
});

follow();
