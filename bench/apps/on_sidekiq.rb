# The jobs of bench/work.py, for Sidekiq.
ENV["REDIS_URL"] = ENV.fetch("BENCH_URL")
require "sidekiq"

Redis.silence_deprecations = true if defined?(Redis) && Redis.respond_to?(:silence_deprecations=)
Sidekiq.logger.level = Logger::FATAL

def report(event, label)
  File.write(ENV.fetch("BENCH_REPORTS"), "#{event} #{label} #{Process.pid} #{Time.now.to_f}\n", mode: "a")
end

class Noop
  include Sidekiq::Worker
  LAST = ENV["BENCH_NOOPS"].to_i
  @@count = 0

  def perform(_value)
    count = @@count += 1
    report("start", count) if count == 1 || count == LAST
  end
end

class Failing
  include Sidekiq::Worker
  sidekiq_retry_in { 3600 }

  def perform(_value) = raise(ArgumentError, "It failed.")
end

class Task
  include Sidekiq::Worker

  def perform(label, seconds)
    report("start", label)
    sleep(seconds)
    report("end", label)
  end
end
