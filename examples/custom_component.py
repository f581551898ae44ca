"""Add a component and an entity field: the side of the body that each entity is on."""

import kgner

SIDES = {"左": "left", "右": "right", "双": "both"}

kgner.register_entity_field("laterality", str)


class LateralityComponent:
    requires = ("entities",)
    assigns = ("laterality",)

    def __call__(self, documents):
        for document in documents:
            for entity in document.entities:
                entity.laterality = SIDES.get(entity.text[0])


pipeline = kgner.load(components=[LateralityComponent()])  # With a model: kgner.load("model", ...)
for entity in pipeline("位于右肺。否认高血压。").entities:
    print(entity.text, entity.assertion, entity.laterality)
