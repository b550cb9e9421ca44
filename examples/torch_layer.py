"""A layer of radial basis functions, written as a spec, in a PyTorch model of scikit-learn's digits."""

import torch
from sklearn.datasets import load_digits

import tensorcalc as tc

spec = tc.parse("y[n,k] = softmax[k](-exp(s[k]) * sum[d]((x[n,d] - C[k,d])**2))")
radial = tc.as_torch(spec, "y")


class Radial(torch.nn.Module):
    def __init__(self, centres):
        super().__init__()
        self.C = torch.nn.Parameter(centres.clone())
        self.s = torch.nn.Parameter(torch.zeros(len(centres)))

    def forward(self, x):
        return radial(x=x, C=self.C, s=self.s)


def main():
    torch.manual_seed(0)
    pixels, label = map(torch.tensor, load_digits(return_X_y=True))
    x = pixels.float() / 16
    model = torch.nn.Sequential(Radial(x[:80:2]), torch.nn.Linear(40, 10))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    for _ in range(60):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(x[::2]), label[::2]).backward()
        optimizer.step()
    accuracy = (model(x[1::2]).argmax(1) == label[1::2]).float().mean().item()
    print(f"accuracy on the other half of the data: {accuracy:.3f}")
    return accuracy


if __name__ == "__main__":
    main()
