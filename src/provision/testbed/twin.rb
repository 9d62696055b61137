# The Vagrantfile of one twin of `provision test`.
require "json"
require_relative "machine"

twin = JSON.parse(File.read(File.join(__dir__, "twin.json")))

Vagrant.configure("2") do |config|
  ProvisionMachine.define(config, twin["name"], twin["boxes"], windows: twin["windows"], devices: twin["devices"])
end
