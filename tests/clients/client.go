// For each URL, prints the host's addresses and text records, and what the URL answers.
package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"sort"
)

func main() {
	for _, text := range os.Args[1:] {
		target, _ := url.Parse(text)
		addresses, _ := net.LookupHost(target.Hostname())
		records, _ := net.LookupTXT(target.Hostname())
		sort.Strings(addresses)
		body := []byte("failed\n")
		if response, err := http.Get(text); err == nil {
			body, _ = io.ReadAll(response.Body)
		}
		fmt.Print("go ", text, " ", addresses, records, " ", string(body))
	}
}
