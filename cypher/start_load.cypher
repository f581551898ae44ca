// The marker remains if the load is interrupted, so that a partial graph is not embedded.
MERGE (:KgnerUnfinishedLoad)
