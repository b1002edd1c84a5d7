# A Sidekiq app. It finds its server in REDIS_URL.
require "sidekiq"

class StoreJob
  include Sidekiq::Job

  def perform(order, seconds = 0.01)
    raise ArgumentError, "there is no order #{order}" if order < 0
    sleep seconds
    File.write(ENV.fetch("STORED"), "#{order}\n", mode: "a")
  end
end
