"""Tagged notes as one row for each patient, or as patients and findings in Neo4j."""

from kgner.aggregation.database import load_patients, remove_patients
from kgner.aggregation.table import PatientTable, aggregate

__all__ = ["PatientTable", "aggregate", "load_patients", "remove_patients"]
