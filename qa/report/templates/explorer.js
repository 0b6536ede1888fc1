"use strict";
const PAGE_SIZE = 10;
const byId = (id) => document.getElementById(id);

// Text only ever enters the page as text nodes.
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

async function unpack() {
  const bytes = Uint8Array.from(atob(byId("data").textContent), (c) => c.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// Offsets count code points, as Python does. Spans may overlap, so the text is cut at every edge.
function marked(characters, spans) {
  const edges = [...new Set([0, characters.length, ...spans.flatMap(([, ...span]) => span)])].sort((x, y) => x - y);
  return edges.slice(1).map((end, n) => {
    const names = spans.filter(([, from, to]) => from <= edges[n] && end <= to).map(([name]) => name);
    return element("span", [...new Set(names)].join(" "), characters.slice(edges[n], end).join(""));
  });
}

function card(study, q, variants) {
  const characters = Array.from(study.passages[study.passage_of[q]]);
  const quote = (from, to) => (to > from ? characters.slice(from, to).join("") : "(no answer)");
  const golds = study.golds[q];
  const spans = golds.map((span) => ["gold", ...span]);
  const lines = [[element("span", "gold", "Gold"), ": " + (golds.map((span) => quote(...span)).join(" | ") || quote(0, 0))]];
  for (const [side, variant] of Object.entries(variants)) {
    const span = study.spans[variant].slice(2 * q, 2 * q + 2);
    spans.push([side, ...span]);
    lines.push([element("span", side, variant), `: ${quote(...span)} (F1 ${study.f1[variant][q]})`]);
  }
  return element(
    "article", "",
    element("p", "question", element("strong", "", study.questions[q])),
    element("p", "passage", ...marked(characters, spans)),
    element("ul", "", ...lines.map((line) => element("li", "", ...line))),
  );
}

unpack().then((studies) => {
  let first = 0;
  const study = () => studies[byId("study").selectedIndex];
  const fill = (id, names, chosen) => byId(id).replaceChildren(...names.map((name, n) => new Option(name, name, false, n === chosen)));

  function show(from) {
    const s = study(), a = byId("a").value, b = byId("b").value;
    const sign = Number(byId("show").value), words = byId("find").value.toLowerCase();
    const found = [...s.questions.keys()].filter((q) =>
      [2 * q, 2 * q + 1].some((i) => s.spans[a][i] !== s.spans[b][i]) &&
      (!sign || Math.sign(s.f1[a][q] - s.f1[b][q]) === sign) &&
      s.questions[q].toLowerCase().includes(words));
    first = from;
    const page = found.slice(first, first + PAGE_SIZE);
    const range = page.length ? `; showing ${first + 1} to ${first + page.length}` : "";
    byId("count").textContent = `${found.length} of ${s.questions.length} test questions differ at seed ${s.seed}${range}.`;
    byId("previous").disabled = first === 0;
    byId("next").disabled = first + PAGE_SIZE >= found.length;
    byId("questions").replaceChildren(...page.map((q) => card(s, q, { a, b })));
  }

  function openStudy() {
    fill("a", study().variants, 0);
    fill("b", study().variants, 1);
    show(0);
  }

  fill("study", studies.map((s) => s.title), 0);
  byId("controls").oninput = (event) => (event.target.id === "study" ? openStudy() : show(0));
  byId("previous").onclick = () => show(first - PAGE_SIZE);
  byId("next").onclick = () => show(first + PAGE_SIZE);
  openStudy();
});
