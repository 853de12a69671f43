"""Filling in a page, in its locale. Jinja escapes every value, and its policy forbids all else."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from typing import Any

from eval_pipeline.errors import clipped
from eval_pipeline.reports import wording

LOCALES = ("en", "it")

_WORDS = {
    "case": ("case", "caso"),
    "cases": ("cases", "casi"),
    "of": ("of", "su"),
    "more": ("more", "in più"),
    "sections": ("Sections", "Sezioni"),
    "theme": ("Light or dark", "Chiaro o scuro"),
    "redacted": ("Users' text is left out.", "I testi degli utenti sono omessi."),
    "h.causes": ("Causes", "Cause"),
    "h.changes": ("What changed", "Cosa è cambiato"),
    "h.other": ("Other changes", "Altre modifiche"),
    "other": (
        "These differ from the baseline too, but no change of a score was traced to them.",
        "Anche queste differiscono dal riferimento, ma non hanno causato variazioni note.",
    ),
    "h.next": ("What to do next", "Cosa fare adesso"),
    "accept": ("To accept this case as it is now:", "Per accettare questo caso così com'è:"),
    "known failure": ("Known to fail", "Fallimento noto"),
    "retried.confirmed": ("Asked again, and confirmed", "Ripetuto e confermato"),
    "retried.flaky": ("Asked again, and flaky", "Ripetuto e instabile"),
    "retried.untested": ("Could not be asked again", "Non è stato possibile ripeterlo"),
    "states": (
        "Regressed: it fails the gate by itself. Worse: it fell, and counts only in the mean. "
        "Failing: it is under a threshold, and did not fall. Miss: it has the worst score in a "
        "check with no threshold.",
        "Peggiorato: da solo non supera il controllo. Peggio: è calato, e conta solo nella media. "
        "Fallito: è sotto una soglia, senza essere calato. Mancato: ha il punteggio peggiore in un "
        "controllo senza soglia.",
    ),
    "h.metrics": ("Metrics", "Metriche"),
    "h.trends": ("Trends", "Andamento"),
    "h.steps": ("The changes at each step", "Le modifiche a ogni passo"),
    "h.cases": ("Cases", "Casi"),
    "h.notes": ("Notes", "Note"),
    "legend": (
        "A diamond marks a run with changed inputs, and a ring the one compared against. "
        "Tap a point, or use the arrow keys, to read it.",
        "Il rombo indica input modificati, l'anello l'esecuzione di confronto. "
        "Tocca un punto, o usa le frecce, per leggerlo.",
    ),
    "evidence.verified": ("verified", "verificato"),
    "evidence.traced": ("traced", "indiziato"),
    "evidence.unexplained": ("unexplained", "non spiegato"),
    "evidence": (
        "Verified: a replay showed it. Traced: the record points to it. Unexplained: neither.",
        "Verificato: lo mostra una riesecuzione. Indiziato: lo suggeriscono i dati. "
        "Non spiegato: nessuno dei due.",
    ),
    "change.added": ("added", "aggiunto"),
    "change.removed": ("removed", "rimosso"),
    "change.edited": ("edited", "modificato"),
    "change.renamed": ("renamed", "rinominato"),
    "change.moved": ("text moved", "testo spostato"),
    "change.loosened": ("loosened", "allentato"),
    "Check": ("Check", "Controllo"),
    "Baseline": ("Baseline", "Riferimento"),
    "Now": ("Now", "Ora"),
    "State": ("State", "Stato"),
    "Tag": ("Tag", "Tag"),
    "Cause": ("Cause", "Causa"),
    "Search": ("Search", "Cerca"),
    "all": ("All", "Tutti"),
    "show more": ("Show more", "Mostra altri"),
    "needs script": ("The list of cases needs JavaScript.", "L'elenco richiede JavaScript."),
    "state.regressed": ("regressed", "peggiorato"),
    "state.error": ("error", "errore"),
    "state.unscored": ("lost its score", "senza più punteggio"),
    "state.flaky": ("flaky", "instabile"),
    "state.miss": ("miss", "mancato"),
    "state.known": ("known failure", "fallimento noto"),
    "state.worse": ("worse", "peggio"),
    "state.failing": ("failing", "fallito"),
    "state.better": ("better", "meglio"),
    "state.fine": ("fine", "regolare"),
    "state.outdated": ("outdated", "obsoleto"),
    "state.stale": ("stale label", "etichetta obsoleta"),
    "state.skipped": ("skipped", "saltato"),
    "history": ("Earlier in the conversation", "In precedenza nella conversazione"),
    "role.user": ("User", "Utente"),
    "role.assistant": ("Assistant", "Assistente"),
    "role.system": ("System", "Sistema"),
    "expected answer": ("Expected answer", "Risposta attesa"),
    "expected sources": ("Expected sources", "Fonti attese"),
    "drafted": ("drafted", "generati"),
    "drafted by": ("Drafted by", "Generato da"),
    "suspended": ("Suspended", "Sospeso"),
    "sample": ("sample", "campione"),
    "retrieved": ("Retrieved", "Passaggi recuperati"),
    "no answer": ("No answer text", "Nessun testo di risposta"),
    "broke": ("Where it broke", "Dove si è rotto"),
    "claim.contradicted": ("contradicted", "contraddetto"),
    "claim.not_stated": ("not stated", "non presente nelle fonti"),
    "source says": ("The source says", "La fonte dice"),
    "label says": ("The case's label “context” says", "L'etichetta “context” del caso dice"),
    "stale label": ("Stale label", "Etichetta obsoleta"),
    "accepted": ("accepted since", "poi accettato"),
    "uncommitted": ("with uncommitted edits", "con modifiche senza commit"),
    "stage.stale_index": ("stale index", "indice obsoleto"),
    "stage.corpus": ("corpus", "corpus"),
    "stage.chunking": ("chunking", "suddivisione"),
    "stage.retrieval": ("retrieval", "recupero"),
    "stage.answer": ("answer", "risposta"),
    "stage.judge": ("judge", "giudice"),
}


def words(locale: str) -> dict[str, str]:
    return {key: each[LOCALES.index(locale)] for key, each in _WORDS.items()}


def rendered_page(template: str, script: str | None, locale: str = "en", **values: Any) -> str:
    assets = {"style": _source("style.css"), "script": _source(script) if script else ""}
    style, script = map(_digest, assets.values())
    policy = (
        "default-src 'none'; img-src data:; base-uri 'none'; form-action 'none'; "
        f"style-src '{style}'; script-src '{script}'"
    )
    values |= {"assets": assets, "policy": policy, "locale": locale}
    page: str = _template(template).render(kind=template.removesuffix(".html"), **values)
    return page.replace("\0", "\ufffd")


@cache
def _template(name: str) -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_source),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    environment.filters |= {"clipped": clipped, "signed": wording.signed, "number": wording.number}
    return environment.get_template(name)


def _source(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _digest(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
