"""The labelled formats. To add one, write a module with a `Format` and list it here."""

from kgner.io import jsonl
from kgner.io.formats import (
    brat,
    ccks2017,
    cluener,
    cmeee,
    doccano,
    inline,
    label_studio,
    spans,
    table,
    tags,
    token_lists,
    yidu,
)

# Detection selects the first format that matches.
FORMATS = {
    format.name: format
    for format in (
        jsonl.FORMAT,
        yidu.FORMAT,
        cmeee.V1,
        cmeee.V2,
        cmeee.TEXT,
        cluener.FORMAT,
        label_studio.JSON,
        doccano.FORMAT,
        token_lists.FORMAT,
        spans.QUOTED,
        spans.INCLUSIVE,
        spans.EXCLUSIVE,
        table.FORMAT,
        label_studio.CSV,
        brat.FORMAT,
        ccks2017.FORMAT,
        tags.BIO,
        tags.BMES,
        tags.BIOES,
        inline.BRACKETS,
        inline.XML,
    )
}
