"""CPU time that PotentialityScheduler adds to an epoch of a 784-256-256-10 network, on one core.

    python benchmarks/scheduler.py [--rows 60000] [--batch-size 128] [--epochs 10]

Two copies of the network train with Adam on the same random rows, in alternating epochs: one plainly, and one with the
scheduler. The scheduler's time includes `get_history()` after every step. The last column compares whole epochs, so it
also shows any effect of the smaller weights on the speed of training, and it is noisier. It needs PyTorch.
"""

from copy import deepcopy

import numpy as np
import torch
from common import create_parser, format_duration, measure_cpu_seconds, print_header, print_row
from torch import nn

from potentia import JointInformation, Neutralized
from potentia.torch import PotentialityScheduler


def train_epoch(module, optimizer, batches):
    for inputs, targets in batches:
        optimizer.zero_grad()
        nn.functional.cross_entropy(module(inputs), targets).backward()
        optimizer.step()


def step_scheduler(scheduler):
    scheduler.step()
    scheduler.get_history()


def measure_times(rule, batches, epoch_count):
    """Return the mean seconds of a plain epoch, a step of the scheduler, and the training that follows a step."""
    plain = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10))
    scheduled = deepcopy(plain)
    plain_optimizer = torch.optim.Adam(plain.parameters())
    scheduled_optimizer = torch.optim.Adam(scheduled.parameters())
    scheduler = PotentialityScheduler(scheduled, rule, epoch_count)
    times = []
    for _ in range(epoch_count):
        plain_time = measure_cpu_seconds(train_epoch, plain, plain_optimizer, batches)
        step_time = measure_cpu_seconds(step_scheduler, scheduler)
        training_time = measure_cpu_seconds(train_epoch, scheduled, scheduled_optimizer, batches)
        times.append((plain_time, step_time, training_time))
    return np.mean(times, axis=0)


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--rows", type=int, default=60_000, help="rows per epoch; the default is MNIST's")
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--epochs", type=int, default=10)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    inputs = torch.randn(arguments.rows, 784)
    targets = (inputs[:, :10] + torch.randn(arguments.rows, 10)).argmax(dim=1)
    batches = list(zip(inputs.split(arguments.batch_size), targets.split(arguments.batch_size), strict=True))
    print_header("Rule", "Plain epoch", "Scheduler", "Scheduler / plain epoch", "Scheduled epoch / plain epoch")
    for rule in Neutralized(), JointInformation():
        plain_time, step_time, training_time = measure_times(rule, batches, arguments.epochs)
        epoch_ratio = (step_time + training_time) / plain_time
        print_row(
            rule, format_duration(plain_time), format_duration(step_time), f"{step_time / plain_time:.1%}", epoch_ratio
        )


if __name__ == "__main__":
    main()
