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

function claimLine([claim, verdict, quote]) {
  const label = element("span", "badge regressed", words[`claim.${verdict}`]);
  return element("div", "claim", text(label, " ", claim), fact(words["source says"], quote));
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
  const heading = (at) => (samples.length > 1 ? `${label} · ${words.sample} ${at}` : label);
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
    each.history && conversation(each.history),
    fact(words["expected answer"], each.expected),
    fact(words["expected sources"], sources.join(", ")),
    fact(words.Cause, each.causes?.join(", ")),
    broke.map(([stage, detail]) => fact(words.broke, [words[`stage.${stage}`], detail && ` · ${detail}`])),
    element("div", "sides", side(words.Baseline, before, sources), side(words.Now, now, sources)),
    element("ul", "shares", marks.map(markLine)),
  );
}

function caseView(each) {
  const question = Object.assign(element("span", "", each.question), { dir: "auto" });
  const name = each.drafted && !each.id.startsWith("drafted") ? `${each.id} · ${words.drafted}` : each.id;
  const summary = element("summary", "", badge(each.state), " ", question, " ", element("span", "quiet", name));
  const view = element("details", "card case", summary);
  view.addEventListener("toggle", () => view.append(body(each)), { once: true });
  return view;
}

function searched(each) {
  const answers = [...(each.now ?? []), ...(each.before ?? [])].map((sample) => sample.answer);
  return (each.searched ??= [each.id, each.question, ...answers].join("\n").toLowerCase());
}

function matches(each, { text, state, check, cause, tag }) {
  const marks = (each.marks ?? []).filter((mark) => !check || checks[mark[0]] === check);
  const moved = ([, , before, now]) => before !== null && before !== now;
  return (
    (!state || (!check && each.state === state) || marks.some((mark) => mark[1] === state)) &&
    (!check || state || marks.some(cause ? moved : (mark) => mark[1] !== "skipped")) &&
    (!cause || each.causes?.includes(cause)) &&
    (!tag || each.tags?.includes(tag)) &&
    (!text || searched(each).includes(text.toLowerCase()))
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

function filtered() {
  const chosen = Object.fromEntries(new FormData(filters));
  return cases.filter((each) => matches(each, chosen));
}

const focus = (view) => view?.firstChild.focus({ preventScroll: true });

filters.addEventListener("input", () => show(filtered()));
filters.addEventListener("submit", (event) => event.preventDefault());
byId("more").addEventListener("click", () => focus(showMore()));

for (const link of document.querySelectorAll("main a[href='#cases']")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    const { case: id, ...chosen } = link.dataset;
    for (const field of filters.elements) field.value = { text: id, ...chosen }[field.name] ?? "";
    focus(show(filtered().filter((each) => id === undefined || each.id === id)));
    byId("cases").scrollIntoView();
  });
}

byId("theme").addEventListener("click", () => {
  const root = document.documentElement.dataset;
  const dark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = dark ? "light" : "dark";
});

show(filtered());
