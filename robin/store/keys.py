"""The name of every key. In a script, `key.schedule` stands for the same name."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Keys:
    """Whole names, and beginnings (marked +) to which a name is added."""

    # The keys of a job's life, in the form that Sidekiq gives them.
    queues: bytes
    queue: bytes  # + a queue's name
    paused: bytes
    schedule: bytes
    retry: bytes
    dead: bytes
    processes: bytes
    process: bytes  # + an identity
    processed: bytes
    failed: bytes

    # Robin's own.
    format: bytes
    holders: bytes
    inflight: bytes  # + an identity
    lanes: bytes
    lane: bytes  # + a lane's name
    sifted: bytes  # + a list's key
    sifter: bytes  # + a list's key
    jid: bytes  # + a jid
    dead_sets: bytes
    named_dead: bytes  # + a dead set's name
    ending: bytes  # + a jid
    note: bytes  # + a jid
    cancelled: bytes
    cancelled_at: bytes
    recoveries: bytes
    recovered: bytes
    unique: bytes  # + a digest
    debounce: bytes  # + a digest
    cron: bytes
    cron_ticks: bytes
    cron_paused: bytes
    cron_history: bytes  # + an entry's name
    limiters: bytes
    limiter: bytes  # + a limiter's id
    limiter_uses: bytes  # + a limiter's id
    limiter_line: bytes  # + a limiter's id
    limiter_turn: bytes  # + a waiter's token
    batches: bytes
    batch_holds: bytes
    batch_expiries: bytes
    batch: bytes  # + a bid
    batch_jobs: bytes  # + a bid
    batch_others: bytes  # + a bid
    batch_failures: bytes  # + a bid
    batch_children: bytes  # + a bid
    batch_tag: bytes  # + a tag
    batch_news: bytes
    batch_news_wanted: bytes
    metrics: bytes  # + a period
    deploys: bytes
    profiles: bytes
    profile: bytes  # + a jid
    leader: bytes
    nothing: bytes

    @classmethod
    def under(cls, prefix: str, internal_prefix: str | None) -> "Keys":
        shared = prefix.encode()
        own = shared if internal_prefix is None else internal_prefix.encode()
        return cls(
            queues=shared + b"queues",
            queue=shared + b"queue:",
            paused=shared + b"paused",
            schedule=shared + b"schedule",
            retry=shared + b"retry",
            dead=shared + b"dead",
            processes=shared + b"processes",
            process=shared,
            processed=shared + b"stat:processed",
            failed=shared + b"stat:failed",
            format=own + b"format",
            holders=own + b"holders",
            inflight=own + b"inflight:",
            lanes=own + b"lanes",
            lane=own + b"lane:",
            dead_sets=own + b"dead_sets",
            named_dead=own + b"dead:",
            ending=own + b"ending:",
            note=own + b"note:",
            cancelled=own + b"cancelled",
            cancelled_at=own + b"cancelled_at",
            recoveries=own + b"recoveries",
            recovered=own + b"recovered",
            unique=own + b"unique:",
            debounce=own + b"debounce:",
            cron=own + b"cron",
            cron_ticks=own + b"cron_ticks",
            cron_paused=own + b"cron_paused",
            cron_history=own + b"cron_history:",
            limiters=own + b"limiters",
            limiter=own + b"limiter:",
            limiter_uses=own + b"limiter_uses:",
            limiter_line=own + b"limiter_line:",
            limiter_turn=own + b"limiter_turn:",
            batches=own + b"batches",
            batch_holds=own + b"batch_holds",
            batch_expiries=own + b"batch_expiries",
            batch=own + b"batch:",
            batch_jobs=own + b"batch_jobs:",
            batch_others=own + b"batch_others:",
            batch_failures=own + b"batch_failures:",
            batch_children=own + b"batch_children:",
            batch_tag=own + b"batch_tag:",
            leader=own + b"leader",
            nothing=own + b"nothing",
            sifted=own + b"sifted:",
            sifter=own + b"sifter:",
            jid=own + b"jid:",
            batch_news=own + b"batch_news",
            batch_news_wanted=own + b"batch_news_wanted",
            metrics=own + b"metrics:",
            deploys=own + b"deploys",
            profiles=own + b"profiles",
            profile=own + b"profile:",
        )

    def as_lua(self, name: str) -> str:
        """One name as a Lua string. Every byte is written as an escape, so a prefix can't be read as code."""
        return "'" + "".join(f"\\{byte}" for byte in getattr(self, name)) + "'"
