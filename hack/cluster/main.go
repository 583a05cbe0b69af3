// Command cluster runs a command against a throwaway etcd and kube-apiserver on loopback.
//
//	go run ./hack/cluster bash
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"

	"github.com/tfagent/tfagent/internal/testenv"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "cluster:", err)
		os.Exit(1)
	}
}

func run(arguments []string) error {
	if len(arguments) == 0 {
		return errors.New("give a command to run")
	}
	signal.Notify(make(chan os.Signal, 1), os.Interrupt) // the command gets it too, and then we clean up
	cluster, err := testenv.StartCluster()
	if err != nil {
		return err
	}
	defer cluster.Stop()
	kubeconfig, err := testenv.WriteKubeconfig(os.TempDir(), cluster.Config, "default")
	if err != nil {
		return err
	}
	command := exec.Command(arguments[0], arguments[1:]...)
	command.Env = append(os.Environ(), "KUBECONFIG="+kubeconfig, "PATH="+testenv.Tool("bin")+":"+testenv.Terraform.Dir()+":"+os.Getenv("PATH"))
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	return errors.Join(command.Run(), os.Remove(kubeconfig))
}
