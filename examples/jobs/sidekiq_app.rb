# A Sidekiq app. It finds its server in REDIS_URL.
require "sidekiq"

class StoreJob
  include Sidekiq::Job

  def perform(order, seconds = 0.01)
    raise ArgumentError, "there is no order #{order}" if order < 0
    sleep seconds
    File.open(ENV.fetch("STORED"), "a+") do |stored|
      stored.flock(File::LOCK_EX)
      stored.puts(order) unless stored.read.split.include?(order.to_s) # a job may run twice
    end
  end
end
