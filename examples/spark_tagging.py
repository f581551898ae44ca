"""Tag a Parquet table on Spark. It needs `pip install pyspark pandas pyarrow` and Java.

    spark-submit examples/spark_tagging.py MODEL notes.parquet tagged.parquet --column text

Every executor needs kgner installed, and the model at the same path.
"""

import argparse
from pathlib import Path

from pyspark.sql import SparkSession
from pyspark.sql.types import DataType, StructField, StructType

from kgner import Pipeline
from kgner.document import OPTIONAL_ENTITY_FIELDS

SPARK_TYPES = {
    str: "string",
    int: "int",
    float: "double",
    bool: "boolean",
    dict: "map<string,string>",
}


def add_entities(table, pipeline, column):
    """Return `table` with one more column, which holds each row's entities."""
    fields = {"start": int, "end": int, "label": str, "text": str, **OPTIONAL_ENTITY_FIELDS}

    def tag_frames(frames):
        # Spark pickles the configuration, and each Python worker loads the model once.
        for frame in frames:
            frame["entities"] = [
                [{name: getattr(entity, name) for name in fields} for entity in document.entities]
                for document in pipeline.pipe(frame[column].fillna(""))
            ]
            yield frame

    entity = ", ".join(f"`{name}` {SPARK_TYPES[kind]}" for name, kind in fields.items())
    entities = StructField("entities", DataType.fromDDL(f"array<struct<{entity}>>"))
    return table.mapInPandas(tag_frames, StructType([*table.schema, entities]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("input")
    parser.add_argument("output")
    parser.add_argument("--column", default="text")
    arguments = parser.parse_args()

    spark = SparkSession.builder.appName("kgner").getOrCreate()
    # Otherwise pandas turns integers into floats beside a null, and long ones lose digits.
    spark.conf.set("spark.sql.execution.pythonUDF.pandas.preferIntExtensionDtype", "true")
    pipeline = Pipeline(arguments.model.absolute())
    table = spark.read.parquet(arguments.input)
    add_entities(table, pipeline, arguments.column).write.parquet(arguments.output)
    spark.stop()


if __name__ == "__main__":
    main()
