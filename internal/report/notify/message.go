package notify

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/tfagent/tfagent/internal/kube"
	"github.com/tfagent/tfagent/internal/lifecycle"
	"github.com/tfagent/tfagent/internal/report"
	"github.com/tfagent/tfagent/internal/text/names"
	"github.com/tfagent/tfagent/workspace"
)

// message is the Generic body, and what the other formats are made from.
type message struct {
	FormatVersion string `json:"formatVersion"`
	// ID stays the same when a delivery is tried again.
	ID        string    `json:"id"`
	Time      time.Time `json:"time"`
	Namespace string    `json:"namespace"`
	Workspace string    `json:"workspace"`
	lifecycle.Outcome
	Run            int    `json:"run"`
	Changes        string `json:"changes"`
	Revision       string `json:"revision"`
	Plan           string `json:"plan"`
	ApproveCommand string `json:"approveCommand"`
	// Operation is the kind of plan, unless it is an ordinary one.
	Operation string `json:"operation"`
	Author    string `json:"author"`
	Subject   string `json:"subject"`
	// Resources are the plan's first few changes, each as its action and its address.
	Resources []string `json:"resources"`
	// URL is the workspace's or its plan's on the web page, if that has an address.
	URL string `json:"url,omitempty"`
}

func messageOf(news report.News, page string) message {
	m := message{
		FormatVersion: kube.FormatVersion, ID: rand.Text(), Time: time.Now().UTC(),
		Namespace: news.Namespace, Workspace: news.Workspace, Outcome: news.Outcome,
	}
	status := news.Record.Status()
	latest := news.Record.Latest()
	m.Run, m.Changes, m.Revision, m.Plan = latest.Number, status.Changes, status.Revision, status.Plan
	m.Operation, m.Author, m.Subject, m.Resources = latest.Operation, latest.Commit.Author, latest.Commit.Subject, []string{}
	if latest.Planned() {
		m.Resources = append(m.Resources, news.Record.Facts().Resources...)
	} else if m.Plan == "" { // the status keeps an earlier run's
		m.Changes = ""
	}
	if m.Plan != "" && m.Phase != lifecycle.Waiting { // one that is only held needs no approval
		m.Message = m.WithoutCommand()
		m.ApproveCommand = fmt.Sprintf("tfagent approve %s %s -n %s", m.Workspace, m.Plan, m.Namespace)
	}
	m.URL = names.Link(page, m.Namespace, m.Workspace, m.Plan)
	return m
}

// paragraphs are the title, the message, the commit, the resources, and one command.
func (m message) paragraphs() []string {
	paragraphs := []string{fmt.Sprintf("%s/%s: %s (%s)", m.Namespace, m.Workspace, m.Phase, m.Reason), m.WithoutCommand()}
	if m.Author != "" {
		paragraphs = append(paragraphs, fmt.Sprintf("Commit %.12s by %s: %s", m.Revision, m.Author, m.Subject))
	} else if m.Revision != "" {
		paragraphs = append(paragraphs, "Revision "+m.Revision)
	}
	if len(m.Resources) > 0 {
		paragraphs = append(paragraphs, strings.Join(m.Resources, "\n"))
	}
	if m.ApproveCommand != "" {
		paragraphs = append(paragraphs, m.ApproveCommand)
	}
	return paragraphs
}

func (m message) as(format workspace.Format) (body []byte) {
	switch format { // none of these types can fail to encode
	case workspace.Slack:
		body, _ = json.Marshal(m.slack())
	case workspace.Teams:
		body, _ = json.Marshal(m.teams())
	case workspace.Generic:
		body, _ = json.Marshal(m)
	}
	return body
}

const openLabel = "Open in tfagent"

type text struct {
	Type   string `json:"type"`
	Text   string `json:"text"`
	Weight string `json:"weight,omitempty"`
}

type slackMessage struct {
	// Text shows in alerts, and always takes <...> for a mention or a link.
	Text   string       `json:"text"`
	Markup bool         `json:"mrkdwn"`
	Blocks []slackBlock `json:"blocks"`
}

type slackBlock struct {
	Type string `json:"type"`
	Text text   `json:"text"`
}

// slack uses plain_text blocks, in which nothing is markup.
func (m message) slack() slackMessage {
	escape := strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
	body := slackMessage{Text: escape.Replace(strings.Join(m.paragraphs(), "\n"))}
	for _, paragraph := range m.paragraphs() {
		body.Blocks = append(body.Blocks, slackBlock{"section", text{Type: "plain_text", Text: paragraph}})
	}
	if m.URL != "" { // which holds only names and an ID
		body.Blocks = append(body.Blocks, slackBlock{"section", text{Type: "mrkdwn", Text: "<" + m.URL + "|" + openLabel + ">"}})
	}
	return body
}

type teamsMessage struct {
	Type        string            `json:"type"`
	Attachments []teamsAttachment `json:"attachments"`
}

type teamsAttachment struct {
	ContentType string       `json:"contentType"`
	ContentURL  *string      `json:"contentUrl"`
	Content     adaptiveCard `json:"content"`
}

type adaptiveCard struct {
	Schema  string     `json:"$schema"`
	Type    string     `json:"type"`
	Version string     `json:"version"`
	Body    []richText `json:"body"`
	Actions []openURL  `json:"actions,omitempty"`
}

type openURL struct {
	Type  string `json:"type"`
	Title string `json:"title"`
	URL   string `json:"url"`
}

type richText struct {
	Type    string `json:"type"`
	Inlines []text `json:"inlines"`
}

// teams uses TextRuns, which unlike TextBlocks are not read as Markdown.
func (m message) teams() teamsMessage {
	card := adaptiveCard{Schema: "http://adaptivecards.io/schemas/adaptive-card.json", Type: "AdaptiveCard", Version: "1.2"}
	for _, paragraph := range m.paragraphs() {
		card.Body = append(card.Body, richText{"RichTextBlock", []text{{Type: "TextRun", Text: paragraph}}})
	}
	if card.Body[0].Inlines[0].Weight = "Bolder"; m.URL != "" {
		card.Actions = []openURL{{"Action.OpenUrl", openLabel, m.URL}}
	}
	return teamsMessage{"message", []teamsAttachment{{ContentType: "application/vnd.microsoft.card.adaptive", Content: card}}}
}
