"""Every fault."""

from tests.faults import kafka_faults, login_faults, redis_faults, worker_faults

# In this order, most find the workers that they need already running.
SHORT_FORM = [
    kafka_faults.producers_use_each_codec,
    kafka_faults.producers_use_transactions,
    worker_faults.workers_fall_behind_the_trimmed_log,
    redis_faults.redis_is_put_back,
    kafka_faults.partitions_are_added,
    kafka_faults.topics_are_deleted_and_made_again,
    worker_faults.learn_worker_is_killed,
    redis_faults.redis_is_full,
    redis_faults.redis_may_evict,
    kafka_faults.kafka_drops_unread_records,
    kafka_faults.kafka_loses_its_newest_records,
    redis_faults.redis_is_flushed,
    login_faults.workers_use_tls_and_logins,
    redis_faults.redis_is_restarted,
    kafka_faults.kafka_is_restarted,
]
FAULTS = [
    *SHORT_FORM,
    login_faults.credentials_are_wrong,
    worker_faults.serve_worker_is_killed,
    worker_faults.workers_stop_during_an_outage_and_start_before_the_servers,
    kafka_faults.topic_is_deleted_and_left_to_the_workers,
    worker_faults.workers_join_and_leave,
    worker_faults.workers_freeze_past_their_session,
    redis_faults.replica_is_promoted_behind_a_stable_address,
    redis_faults.sentinel_fails_over,
    kafka_faults.kafka_is_killed,
    worker_faults.every_worker_is_killed,
    worker_faults.servers_freeze,
]
