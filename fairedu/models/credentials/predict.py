"""Credentials for new texts, from an exported model. Shapes: N texts, L leaves, G groups."""

from typing import Any

import numpy as np
import pandas as pd
import torch

from fairedu.data.tables import Kind, options_for_new_file, read_table
from fairedu.errors import UserError
from fairedu.metrics.groups import MISSING
from fairedu.models.credentials.classifier import Classifier
from fairedu.models.credentials.encoder import Encoder
from fairedu.models.credentials.features import Features, hash_words, words_of
from fairedu.models.credentials.rules import Rule, part_of
from fairedu.models.credentials.settings import Hyper, Model
from fairedu.models.credentials.taxonomy import SEPARATOR, Taxonomy
from fairedu.stacked import Members, load_weights
from fairedu.store.exported import ExportedModel
from fairedu.workload import Compute

WORDS_SHOWN = 4
BLOCK_ROWS = 4096


def predict(
    model: ExportedModel,
    source: str,
    *,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """A row per input row. `score` is the probability of the likeliest leaf, whether or not it is awarded."""
    tagger = _Tagger(model)
    # An inherited encoding could garble free text with nothing to show for it.
    options = options_for_new_file({}, encoding=encoding, decimal=decimal, sheet=sheet)
    text = model.settings["data"].get("text", "text")
    columns: dict[str, Kind] = dict.fromkeys([text, *tagger.needed], "text")
    table = read_table(source, columns, options)

    membership, reasons = np.zeros((len(table), len(tagger.groups)), dtype=bool), np.full(len(table), "", dtype=object)
    for attribute in tagger.needed:
        values, own = table[attribute].fillna(MISSING).to_numpy(), (tagger.groups["attribute"] == attribute).to_numpy()
        membership[:, own] = values[:, None] == tagger.groups["group"][own].to_numpy()
        unseen = ~membership[:, own].any(axis=1)
        reasons[unseen] = [f"the model never saw {attribute} = {value}" for value in values[unseen]]
    reasons[table[text].isna()] = "there is no text"

    usable, texts = np.flatnonzero(reasons == ""), table[text].to_numpy()
    blocks = [usable[start : start + BLOCK_ROWS] for start in range(0, len(usable), BLOCK_ROWS)]
    rows = [row for block in blocks for row in tagger.tag(texts[block].tolist(), membership[block])]
    names = ["prediction", "level1", "level2", "score", "explanation"]
    result = pd.DataFrame(rows, index=usable, columns=names).reindex(range(len(table)))
    result.insert(0, "row", table.index.to_numpy())
    nothing = (result["prediction"] == "").to_numpy()
    return result.assign(reason=np.where(nothing, "no leaf passed its threshold", reasons))


class _Tagger:
    def __init__(self, model: ExportedModel) -> None:
        self.spec: dict[str, Any] = model.spec
        self.settings, hyper = Model(**model.settings["model"]), Hyper(**model.spec["hyper"])
        self.taxonomy = Taxonomy(**model.spec["taxonomy"])
        self.groups = pd.DataFrame(model.spec["groups"], columns=["attribute", "group"])
        self.rule = Rule.of(hyper, self.taxonomy, self.settings.debiasing, self.groups["attribute"].tolist())
        self.needed = list(self.groups["attribute"][self.rule.protected].unique()) if self.rule.sensitive else []

        rules, weights = part_of(model.weights, "rule."), part_of(model.weights, "classifier.")
        self.rules = [{name: value[[k]] for name, value in rules.items()} for k in range(len(rules["cut"]))]
        count, _, width = weights["centre"].shape
        inputs = width - len(self.taxonomy.paths)
        self.classifier = Classifier(Members(range(count)), hyper, inputs, self.taxonomy, len(self.groups))
        load_weights(self.classifier, weights)

        self.encoder = Encoder.read(model.assets / model.spec["encoder"]) if model.spec["encoder"] else None
        if self.encoder and self.encoder.digest != model.spec["encoder"]:
            raise UserError(f"the encoder in {model.assets} is not the one that this model was trained with")

    def tag(self, texts: list[str], membership: np.ndarray) -> list[tuple[str, str, str, float, str]]:
        descriptions = self.taxonomy.descriptions
        embedded = self.encoder.embed([*texts, *descriptions], Compute()) if self.encoder else None
        features = Features.of(texts, descriptions, embedded, self.settings.word_buckets).keeping(self.spec["buckets"])
        inputs = torch.from_numpy(np.concatenate(features.blocks(self.rule.hyper.words > 0), axis=1))
        scores = self.classifier.scores(inputs, slice(None))
        awards = self.rule.decide(self.rules, scores, membership)
        chances = torch.from_numpy(scores.logits).sigmoid().numpy()
        words = self._weighty_words(texts, inputs, features.embedding.shape[1], awards)
        return list(map(self._describe, awards, chances, words))

    def _weighty_words(self, texts: list[str], inputs: torch.Tensor, first: int, awards: np.ndarray) -> list[list[str]]:
        """The words that most raise each text's awarded leaves, by gradient times input on the hashed words."""
        if self.rule.hyper.words == 0:
            return [[] for _ in texts]
        slopes = []
        for chunk, awarded in zip(inputs.split(512), torch.from_numpy(awards).split(512), strict=True):
            chunk = chunk.clone().requires_grad_()
            slopes.append(torch.autograd.grad((self.classifier(chunk[None]).leaves * awarded).sum(), chunk)[0])
        buckets = self.spec["buckets"]
        by_bucket = torch.cat(slopes)[:, first : first + len(buckets)].numpy()
        weighty = []
        for text, slope in zip(texts, by_bucket, strict=True):
            words = words_of(text)
            pulls = hash_words([[word] for word in words or [""]], self.settings.word_buckets)[:, buckets] @ slope
            order = np.argsort(-pulls[: len(words)], kind="stable")[:WORDS_SHOWN]
            weighty.append([words[index] for index in order if pulls[index] > pulls.max() / 4])
        return weighty

    def _describe(self, awarded: np.ndarray, chances: np.ndarray, words: list[str]) -> tuple[str, str, str, float, str]:
        def named(leaf: int) -> str:
            path, description = self.taxonomy.paths[leaf], self.taxonomy.descriptions[leaf]
            gloss = "" if description == path[-1] else f" “{description}”"
            return f"{' > '.join(path)}{gloss} ({chances[leaf]:.2f})"

        leaves = sorted(np.flatnonzero(awarded).tolist(), key=lambda leaf: -chances[leaf])
        sentences = ["; ".join(map(named, leaves))] if leaves else []
        if words:
            sentences.append(f"Words that weighed most: {', '.join(words)}")
        if not awarded.all():
            sentences.append(f"Likeliest leaf not awarded: {named(int(np.where(awarded, -1, chances).argmax()))}")
        top, middle, bottom = (
            SEPARATOR.join(dict.fromkeys(self.taxonomy.paths[leaf][level] for leaf in leaves)) for level in range(3)
        )
        return bottom, top, middle, round(float(chances.max()), 4), ". ".join(sentences) + "."
