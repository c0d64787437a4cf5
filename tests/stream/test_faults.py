"""The fault suite: real workers on Apache Kafka, with one checker. `--seed` varies traffic and timing."""

import json
import signal
import time
from itertools import islice

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions

from loadtest.broker import create_topics
from tests.helpers import FEED, HATE, KIND, until
from tests.stream.checker import Sent
from tests.stream.faulty import POISON
from tests.stream.harness import PARTITIONS, done, faulty
from tests.stream.traffic import mixed, post
from tidegate.events import MAX_POST_CHARS, MAX_RECORD_BYTES


def _configure(stream, ending, name, value):
    entry = ConfigEntry(name, str(value), incremental_operation=AlterConfigOpType.SET)
    done(
        stream.admin.incremental_alter_configs(
            [ConfigResource("topic", stream.topic + ending, incremental_configs=[entry])]
        )
    )


class TestWorkers:
    def test_kill_9_at_random_moments(self, apache, chance):
        workers = [apache.start(), apache.start()]
        with apache.flowing(mixed(chance), per_tick=50):
            workers[0].busy()
            for _ in range(3):
                time.sleep(chance.uniform(0, 3))
                workers.pop(chance.randrange(2)).kill()
                workers.append(apache.start())
        apache.verify()

    def test_sigterm_under_a_backlog_drains_exits_0_and_repeats_nothing(self, apache, chance):
        apache.send(islice(mixed(chance), 4000))
        with apache.flowing(mixed(chance)):
            for _ in range(2):
                worker = apache.start().busy()
                time.sleep(chance.uniform(0, 0.5))
                worker.terminate()
        apache.start()
        assert apache.verify() == 0

    def test_scaling_1_3_1_repeats_nothing(self, apache, chance):
        workers = [apache.start()]
        with apache.flowing(mixed(chance)):
            workers[0].busy()
            workers += [apache.start(), apache.start()]
            for worker in workers:
                worker.busy()
            for worker in chance.sample(workers, 2):
                worker.terminate()
                time.sleep(chance.uniform(0, 2))
        assert apache.verify() == 0

    def test_rebalance_before_the_first_commit(self, apache, chance):
        with apache.flowing(mixed(chance)):
            first = apache.start(command=faulty("resumes_late")).ready()
            assert not apache.committed()
            apache.start().busy()
            first.terminate()
        assert apache.verify() == 0

    def test_more_workers_than_partitions(self, kafka, streams, chance):
        stream = streams(kafka.address, partitions=1)
        with stream.flowing(mixed(chance)):
            workers = [stream.start(), stream.start()]
            until(lambda: any(w.log().rstrip().endswith(': none"}') for w in workers), "one worker is idle")
            idle, active = sorted(workers, key=lambda worker: not worker.log().rstrip().endswith(': none"}'))
            assert idle.ready().get("/healthz")[0] == 200
            active.busy().terminate()
            idle.busy()
        assert stream.verify() == 0

    def test_partitions_added_while_running(self, apache, chance):
        worker = apache.start()
        with apache.flowing(mixed(chance)):
            worker.busy()
            done(apache.admin.create_partitions([NewPartitions(apache.topic, PARTITIONS + 2)]))
            until(lambda: max(apache.sent.copy())[0] == PARTITIONS + 1, "the new partitions have records")
        assert apache.verify() == 0

    def test_a_worker_frozen_past_its_session_rejoins(self, apache, chance):
        with apache.flowing(mixed(chance)):
            frozen = apache.start().busy()
            frozen.process.send_signal(signal.SIGSTOP)
            other = apache.start().busy()
            frozen.process.send_signal(signal.SIGCONT)
            until(lambda: frozen.metric("rebalances_total") > 1, "it has rejoined")
            other.terminate()
        apache.verify()

    def test_the_checker_fails_a_worker_that_commits_early(self, apache, chance):
        apache.send(islice(mixed(chance), 500))
        worker = apache.start(command=faulty("commits_early"))
        until(apache.committed, "it commits")
        worker.kill()
        apache.start()
        with pytest.raises(AssertionError, match="missing"):
            apache.verify()


class TestBroker:
    def test_restarted(self, kafka, apache, chance):
        worker = apache.start()
        with apache.flowing(mixed(chance)):
            worker.busy()
            time.sleep(chance.uniform(0, 1))
            kafka.stop()
            kafka.start()
            worker.busy()
        apache.verify()

    def test_frozen_past_the_session_timeout_fails_health_until_it_thaws(self, kafka, apache, chance):
        worker = apache.start("--stall-timeout-s", 3, "--no-gate", command=faulty("slow")).ready()
        apache.send(islice(mixed(chance), 2500))
        with apache.flowing(mixed(chance), per_tick=1):
            worker.busy()
            kafka.process.send_signal(signal.SIGSTOP)
            try:
                time.sleep(chance.uniform(7, 9))
                until(lambda: worker.get("/healthz")[1].startswith("a delivery has taken"), "health fails")
            finally:
                kafka.process.send_signal(signal.SIGCONT)
        apache.verify()
        assert worker.get("/healthz")[0] == 200

    def test_sigterm_while_the_broker_is_frozen_still_exits(self, kafka, apache, chance):
        with apache.flowing(mixed(chance)):
            worker = apache.start().busy()
            kafka.process.send_signal(signal.SIGSTOP)
            try:
                worker.terminate()
            finally:
                kafka.process.send_signal(signal.SIGCONT)
        apache.start()
        apache.verify()

    def test_a_write_that_is_too_large_ends_the_worker(self, kafka, streams, chance):
        stream = streams(kafka.address, configs={".alerts": {"max.message.bytes": "200"}})
        stream.send(islice(mixed(chance), 1000))
        assert f"{stream.topic}.alerts (MessageSizeTooLargeError). Raise" in stream.start().last_error()
        _configure(stream, ".alerts", "max.message.bytes", 1_000_000)
        stream.start()
        stream.verify()

    def test_a_write_that_is_not_authorised_ends_the_worker(self, kafka, apache, chance):
        with apache.flowing(mixed(chance)):
            worker = apache.start(*kafka.login()).busy()
            kafka.deny("TOPIC", f"{apache.topic}.labels", "WRITE")
            assert "(TopicAuthorizationFailedError). Grant" in worker.last_error()
        apache.start()
        apache.verify()

    def test_a_deleted_topic_ends_the_worker(self, kafka, apache, chance):
        apache.send([post(number, KIND) for number in range(100)])
        worker = apache.start()
        apache.settle()
        done(apache.admin.delete_topics([f"{apache.topic}.alerts"]))
        apache.send(islice(mixed(chance), 500))
        assert f"refused a write to {apache.topic}.alerts" in worker.last_error()
        create_topics(kafka.address, {f"{apache.topic}.alerts": {}}, 1)
        apache.start()
        apache.verify()


class TestLog:
    def test_offset_gaps_from_compaction(self, kafka, streams, chance):
        compacted = {"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"}
        stream = streams(kafka.address, partitions=1, configs={"": compacted})
        stream.send([post(chance.randrange(200), chance.choice(FEED), revision=number) for number in range(1000)])
        time.sleep(0.2)
        stream.send([post("rolls the segment", KIND)])
        kept = until(lambda: len(found := stream.messages("")) <= 201 and found, "the log is compacted")
        stream.sent = {(0, message.offset()): stream.sent[0, message.offset()] for message in kept}
        worker = stream.start()
        assert stream.verify() == worker.metric("expired_records_total") == 0

    def test_aborted_transactions_are_never_scored(self, apache, chance):
        producer, records = apache.producer(**{"transactional.id": apache.topic}), mixed(chance)
        producer.init_transactions()
        worker = apache.start()
        for commits in [False, True, *chance.choices([True, False], k=6), False]:
            before = apache.sent.copy()
            producer.begin_transaction()
            apache.send(islice(records, 100), producer)
            if commits:
                producer.commit_transaction()
            else:
                producer.abort_transaction()
                apache.sent = before
        assert apache.verify() == 0
        until(
            lambda: "consumer_lag{" in worker.get("/metrics")[1] and not worker.metric("consumer_lag"),
            "no lag is left",
        )

    def test_retention_overtaking_the_group_is_logged_and_counted(self, kafka, streams, chance):
        stream, records, lost = streams(kafka.address, partitions=1), mixed(chance), chance.randint(1, 300)
        stream.send(islice(records, 100))
        first = stream.start()
        stream.settle()
        first.terminate()
        read = len(stream.sent)
        stream.send(islice(records, 400))
        done(stream.admin.delete_records([TopicPartition(stream.topic, 0, read + lost)]))
        for offset in range(read, read + lost):
            del stream.sent[0, offset]
        worker = stream.start()
        assert stream.verify() == 0
        assert worker.metric("expired_records_total") == lost
        assert f"Retention removed {lost} unread records" in worker.log()

    def test_every_compression_is_read_by_the_worker_and_the_commands(self, apache, chance):
        records = mixed(chance)
        for codec in ("gzip", "snappy", "lz4", "zstd"):
            apache.send(islice(records, 300), apache.producer(**{"compression.type": codec, "linger.ms": 50}))
        apache.start()
        assert apache.verify() == 0
        assert f"still dead: {len(apache.events('.dead'))}\n" in apache.command("dead", "--redrive").stdout


class TestRecords:
    def test_bad_records_become_one_dead_letter_each_and_stop_nothing(self, kafka, streams):
        stream = streams(kafka.address, partitions=1, configs={"": {"max.message.bytes": "10000000"}})
        reasons = {
            b'{"id": "1", "text": "caf\xe9"}': "invalid_json",
            b"[" * 200_000: "invalid_json",
            b"": "invalid_json",
            b'{"id": 1' + b"0" * 10_000 + b"}": "invalid_json",
            b"null": "invalid_post",
            b'{"id": "\\ud83d", "text": "a"}': "invalid_post",
            post("1", "a" * (MAX_POST_CHARS + 1)).value: "too_large",
            post("1", KIND, padding="a" * MAX_RECORD_BYTES).value: "too_large",
        }
        good = [
            Sent(None, post("2", f"{HATE} \ud83d").value, "label"),
            Sent(b"\xff", post("3", KIND).value, "label"),
        ]
        bad = [Sent(None, value, "dead") for value in reasons] + [Sent(b"\xff", None, "dead")]
        stream.send([record for one in bad for record in (one, *good, Sent(None, None, "skip"))])
        stream.start()
        assert stream.verify() == 0
        letters = sorted(stream.events(".dead"), key=lambda letter: letter["source"]["offset"])
        assert [letter["reason"] for letter in letters] == [*reasons.values(), "invalid_post"]
        assert max(len(json.dumps(letter)) for letter in letters) < 8_000
        assert len(stream.events(".alerts")) == len(bad)


class TestModel:
    def test_a_post_that_makes_the_runtime_raise_is_dead_lettered_alone_and_redriven(self, apache, chance):
        records = [
            post(number, f"We saw {chance.choice(['daffodils', 'tulips'])} by the path") for number in range(300)
        ]
        records.insert(chance.randrange(300), post("poison", f"We saw {POISON} by the path")._replace(ending="dead"))
        apache.send(records)
        apache.start("--no-gate", command=faulty("poisoned"))
        assert apache.verify() == 0
        assert [letter["reason"] for letter in apache.events(".dead")] == ["model_error"]
        assert "\nlabelled: 1\n" in apache.command("dead", "--redrive").stdout

    def test_a_runtime_that_fails_on_everything_ends_the_worker(self, apache, chance):
        apache.send([post(number, chance.choice(FEED)) for number in range(1000)])
        assert "The model fails on any input" in apache.start(command=faulty("breaks")).last_error()
        assert not apache.events(".dead")
        apache.start()
        apache.verify()

    def test_health_fails_when_the_model_hangs_and_not_when_the_topic_is_idle(self, apache):
        worker = apache.start("--no-gate", "--stall-timeout-s", 3, command=faulty("hangs")).ready()
        time.sleep(4)
        assert worker.get("/healthz") == (200, "ok\n")
        apache.send([post("poison", f"We saw {POISON} by the path")])
        until(lambda: worker.get("/healthz")[1].startswith("a batch of the model"), "health fails")
        until(lambda: worker.metric("consumer_lag") == 1, "the post shows as lag")
        worker.kill()
        apache.start()
        assert apache.verify() == 0
