// The OpenDHT side of TestOpenDHT: a swarm in one process, on 127.0.0.1.
// Arguments: nodes, keys, operations at once. It prints the CPU-seconds of the
// puts and of the gets, and how many gets returned their value.
#include <opendht.h>
#include <sys/resource.h>

#include <atomic>
#include <future>
#include <iostream>
#include <thread>

static double cpuSeconds() {
  rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_utime.tv_sec + usage.ru_stime.tv_sec + (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

// Runs operation(i) for every i below count, and returns the CPU time it took.
template <class F>
static double each(int count, int atOnce, F operation) {
  std::atomic<int> next{0};
  std::vector<std::thread> threads;
  double before = cpuSeconds();
  for (int t = 0; t < atOnce; t++)
    threads.emplace_back([&] {
      for (int i; (i = next++) < count;) operation(i);
    });
  for (auto& thread : threads) thread.join();
  return cpuSeconds() - before;
}

int main(int, char** argv) {
  int count = std::stoi(argv[1]), keys = std::stoi(argv[2]), atOnce = std::stoi(argv[3]);
  std::vector<dht::DhtRunner> nodes(count);
  for (int i = 0; i < count; i++) {
    dht::DhtRunner::Config config;
    config.dht_config.node_config.max_req_per_sec = -1;
    config.dht_config.node_config.max_peer_req_per_sec = -1;
    config.bind4 = dht::SockAddr::resolve("127.0.0.1", "0").at(0);  // and no IPv6 socket
    nodes[i].run(config, {});
    for (int j = 0; j < i; j++) nodes[i].bootstrap(nodes[j].getBound());
  }
  std::this_thread::sleep_for(std::chrono::seconds(3));

  auto key = [](int i) { return dht::InfoHash::get("key " + std::to_string(i)); };
  const dht::Blob value(100, 'v');
  std::atomic<int> found{0};
  double puts = each(keys, atOnce, [&](int i) {
    std::promise<void> done;
    nodes[i % count].put(key(i), dht::Value(value), [&](bool) { done.set_value(); });
    done.get_future().wait();
  });
  double gets = each(keys, atOnce, [&](int i) {
    auto values = nodes[(i + 1 + i / count % (count - 1)) % count].get(key(i)).get();
    found += !values.empty() && values[0]->data == value;
  });
  std::cout << puts << " " << gets << " " << found << std::endl;
  for (auto& node : nodes) node.join();
}
