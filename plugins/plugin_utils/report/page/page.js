"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const variants = all(".variant");

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function findingOfNode(variant) {
  const title = all("summary > .severity, summary > .name", variant.parentElement);
  const parts = [element("p", ...title.flatMap((part) => [part.cloneNode(true), " "]))];
  return element("li", ...parts, ...all(":scope > p", variant).map((part) => part.cloneNode(true)));
}

function showNode(number) {
  const [name, groupNumber, facts, findings] = data.nodes[number];
  const group = byId(`group-${groupNumber}`);
  const pairs = facts.flatMap((fact) => [element("dt", data.facts[fact][0]), element("dd", data.facts[fact][1])]);
  const status = group.parentElement.querySelector(".status").cloneNode(true);
  byId("node-name").replaceChildren(name, " ", status);
  byId("node-body").replaceChildren(element("dl", ...pairs), group.querySelector(".shared").cloneNode(true));
  if (findings.length) {
    const items = findings.map((finding) => findingOfNode(variants[finding]));
    byId("node-body").append(element("h3", "Findings"), element("ul", ...items));
  }
  byId("node").showModal();
  byId("node").scrollTop = 0;
}

function wireNodes() {
  document.addEventListener("click", (event) => {
    const link = event.target.closest("[data-node]");
    if (link) {
      event.preventDefault();
      showNode(Number(link.dataset.node));
    } else if (event.target === byId("node") || event.target === byId("node-close")) {
      byId("node").close();
    }
  });
  const names = data.nodes.map(([name]) => name);
  const search = byId("find-node");
  search.hidden = false;
  search.addEventListener("focus", () => byId("node-names").append(...names.map((name) => new Option(name))), { once: true });
  search.addEventListener("input", () => {
    const wanted = search.value.trim().toLowerCase();
    for (const cell of all(".grid .cell")) {
      cell.classList.toggle("faded", !names[cell.dataset.node].toLowerCase().includes(wanted));
    }
  });
  search.addEventListener("change", () => {
    const number = names.findIndex((name) => name.toLowerCase() === search.value.trim().toLowerCase());
    // Enter fires this too, and would go on to press the dialog's button.
    if (number >= 0) setTimeout(showNode, 0, number);
  });
}

function wireFilters() {
  const form = byId("filters");
  const total = byId("shown").textContent;
  const lower = (node) => node.textContent.toLowerCase();
  const entries = variants.map((variant) => ({
    variant,
    group: variant.parentElement,
    words: [variant.parentElement.dataset.id.toLowerCase(), ...all(":scope > p", variant).map(lower)].join(" "),
    subjects: all(".hosts > a, .hosts > span, .hosts > details > span", variant).flatMap((part) => lower(part).split(", ")),
  }));

  function matches({ variant, group, words, subjects }, wanted) {
    const facts = { ...group.dataset, ...variant.dataset };
    if (["severity", "mark", "component"].some((name) => wanted[name] && wanted[name] !== facts[name])) return 0;
    const count = Number(facts.count);
    return words.includes(wanted.text) ? count : subjects.filter((subject) => subject.includes(wanted.text)).length;
  }

  function apply() {
    const wanted = Object.fromEntries(new FormData(form));
    wanted.text = wanted.text.trim().toLowerCase();
    const counts = new Map();
    for (const entry of entries) {
      const count = matches(entry, wanted);
      entry.variant.hidden = !count;
      counts.set(entry.group, (counts.get(entry.group) || 0) + count);
    }
    let shown = 0;
    for (const [group, count] of counts) {
      group.hidden = !count;
      group.querySelector(".count").textContent = count.toLocaleString("en");
      if (count) group.querySelector(".gist").textContent = group.querySelector(".variant:not([hidden]) p").textContent;
      shown += count;
    }
    byId("shown").textContent = Object.values(wanted).some(Boolean) ? `${shown.toLocaleString("en")} of ${total}` : total;
  }

  form.hidden = false;
  form.addEventListener("input", apply);
  form.addEventListener("submit", (event) => event.preventDefault());
}

// Paper cannot be unfolded. Long lists of names stay folded.
function wirePrinting() {
  let opened = [];
  addEventListener("beforeprint", () => {
    opened = all("details:not([open]):not(.hosts details)");
    for (const details of opened) details.open = true;
  });
  addEventListener("afterprint", () => {
    for (const details of opened) details.open = false;
  });
}

if (data.nodes.length) wireNodes();
if (variants.length) wireFilters();
wirePrinting();
