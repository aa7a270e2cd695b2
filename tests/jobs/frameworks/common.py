"""What the frameworks' jobs share. Each prints its losses exactly, and has one slow step, marked `# planted`."""

import torch


def train(loader, split, features, epochs=2):
    """`split` gives a batch's inputs."""
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(features, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-5)
    for _ in range(epochs):
        for batch in loader:
            loss = model(split(batch).float()).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            print("loss", loss.item().hex())
